"""MLflow runs: a parent for each sweep, and a child for each trial."""

import functools
import json
import platform
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from passlab.errors import InputError
from passlab.redaction import mask_credentials, mask_settings
from passlab.tracking.store import artifact_root

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from passlab.compilers.toolchains import Toolchain

EXPERIMENT = "passlab"
FORMAT = 1
SPLITS = ("train", "validation", "test")
Status = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]
PARENT = "mlflow.parentRunId"
DESCRIPTION_TAG = "mlflow.note.content"
ERROR_TAG = "passlab.error"
STATUS_TAG = "passlab.status"
"""Is `stopped` on a trial that its scheduler ended, for which MLflow has no status."""
_KEY_TAG = "passlab.key"
_LIBRARIES = ("passlab", "evosax", "gymnasium", "jax", "mlflow", "numba", "numpy", "ray", "torch", "transformers")
_PARAMETER_LENGTH = 6000


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of a nested config with its dotted key, as an override on the command line names it."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def safe_name(text: str) -> str:
    """The text, without the characters that MLflow refuses in the name of a metric or a parameter."""
    return re.sub(r"[^\w.\- ]|^\.|\.$", "_", text)[:200] or "_"


@functools.cache
def _versions() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in _LIBRARIES}
    versions["python"] = platform.python_version()
    return {f"version.{name}": version for name, version in versions.items()}


def toolchain_tags(*toolchains: Toolchain) -> dict[str, str]:
    """The tags that name a run's compilers. A run that used no LLVM has no `version.llvm`."""
    tags = {
        "toolchain": {toolchain.label for toolchain in toolchains},
        "version.llvm": {toolchain.llvm_version for toolchain in toolchains} - {""},
    }
    return {name: " ".join(sorted(values)) for name, values in tags.items() if values}


def experiment_id(client: MlflowClient) -> str:
    """The id of the experiment that holds all of passlab's runs, which is created if need be."""
    from mlflow.exceptions import MlflowException

    try:
        return client.create_experiment(
            EXPERIMENT, artifact_root(), {"mlflow.experimentKind": "custom_model_development"}
        )
    except MlflowException:
        if not (experiment := client.get_experiment_by_name(EXPERIMENT)):
            raise
    if experiment.lifecycle_stage != "active":
        raise InputError(
            f"MLflow's experiment '{EXPERIMENT}' was deleted: restore it with `mlflow experiments restore`"
        )
    return str(experiment.experiment_id)


def search(client: MlflowClient, condition: str, page_size: int = 1000) -> Iterator[Any]:
    """The experiment's runs that meet a condition, the latest first."""
    experiment = experiment_id(client)
    token = None
    while True:
        page = client.search_runs([experiment], condition, max_results=page_size, page_token=token)
        yield from page
        if not (token := page.token):
            return


@dataclass
class Run:
    """A handle on one MLflow run. Each method can be repeated after a failure without recording anything twice."""

    client: MlflowClient
    id: str
    finished: bool = False
    """Whether an earlier attempt at the sweep has recorded all of this trial."""
    _last_steps: dict[str, int] | None = None

    @classmethod
    def open(cls, client: MlflowClient, key: str, name: str, parent: Run | None = None) -> Run:
        """The run that `key` (letters, digits and dashes) names, created unless an earlier attempt did."""
        experiment = experiment_id(client)
        if found := client.search_runs([experiment], f"tags.`{_KEY_TAG}` = '{key}'", max_results=1):
            run = cls(client, found[0].info.run_id, finished=bool(parent) and found[0].info.status == "FINISHED")
            if not run.finished:
                client.update_run(run.id, "RUNNING")
            return run
        tags = _versions() | {_KEY_TAG: key, "passlab.format": str(FORMAT)}
        if parent:
            tags[PARENT] = parent.id
        return cls(client, client.create_run(experiment, tags=tags, run_name=name).info.run_id, _last_steps={})

    def children(self, condition: str = "", page_size: int = 1000) -> Iterator[Any]:
        own = f"tags.`{PARENT}` = '{self.id}'"
        return search(self.client, f"{own} AND {condition}" if condition else own, page_size)

    def describe(self, config: Mapping[str, Any], tags: Mapping[str, str]) -> None:
        """Records the config, without its secrets, as parameters and as config.yaml."""
        from mlflow.entities import Param, RunTag

        config = mask_settings(config)
        recorded = self.client.get_run(self.id).data.params  # MLflow refuses to change a parameter
        texts = {safe_name(k): v if isinstance(v, str) else json.dumps(v) for k, v in flatten(config)}
        params = [Param(key, text[:_PARAMETER_LENGTH]) for key, text in texts.items() if key not in recorded]
        self.client.log_batch(self.id, params=params, tags=[RunTag(*tag) for tag in tags.items()])
        self.client.log_dict(self.id, dict(config), "config.yaml")

    def log(self, history: Iterable[tuple[int, Mapping[str, float]]]) -> None:
        """Logs metrics by step, in rising order. The steps that the run already has are left out."""
        from mlflow.entities import Metric

        # Until the batch is known to be in, only MLflow can say what it has.
        last = self._last_steps
        self._last_steps = None
        if last is None:
            last = {metric.key: metric.step for metric in self.client.get_run(self.id).to_proto().data.metrics}
        now = int(1000 * time.time())
        batch = []
        for step, metrics in history:
            for key, value in metrics.items():
                if step > last.get(key, -1):
                    batch.append(Metric(key, float(value), now, step))
                    last[key] = step
        if batch:
            self.client.log_batch(self.id, batch)
        self._last_steps = last

    def history(self, keys: Iterable[str] | None = None) -> list[tuple[int, dict[str, float]]]:
        steps: dict[int, dict[str, float]] = {}
        for key in self.client.get_run(self.id).data.metrics if keys is None else keys:
            for metric in self.client.get_metric_history(self.id, key):
                steps.setdefault(metric.step, {})[key] = metric.value
        return sorted(steps.items())

    def attach(self, folder: Path) -> None:
        self.client.log_artifacts(self.id, str(folder))

    @contextmanager
    def ending(self) -> Iterator[None]:
        """Ends the run with the block, in the way that the block ended."""
        try:
            yield
        except BaseException as error:
            with suppress(Exception):  # a store that is down must not hide the first error
                self.end("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED", str(error))
            raise
        self.end("FINISHED")

    def end(self, status: Status, error: str = "") -> None:
        if error:
            self.client.set_tag(self.id, ERROR_TAG, mask_credentials(error)[:_PARAMETER_LENGTH])
        self.client.set_terminated(self.id, status)
