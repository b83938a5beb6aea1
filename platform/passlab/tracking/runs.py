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

EXPERIMENT = "passlab"
FORMAT = 1
SPLITS = ("train", "validation", "test")
Status = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]
PARENT, _KEY = "mlflow.parentRunId", "passlab.key"
_LIBRARIES = ("passlab", "evosax", "gymnasium", "jax", "mlflow", "numba", "numpy", "ray", "torch", "transformers")
_PARAMETER_LENGTH = 6000


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value under its dotted key, as on the command line."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def safe_name(text: str) -> str:
    """As MLflow allows it in the name of a metric or a parameter."""
    return re.sub(r"[^\w.\- ]|^\.|\.$", "_", text)[:200] or "_"


@functools.cache
def _versions() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in _LIBRARIES}
    versions["python"] = platform.python_version()
    return {f"version.{name}": version for name, version in versions.items()}


def _llvm_version_tag(toolchains: str) -> dict[str, str]:
    """The LLVM versions in a run's `toolchain` tag, such as `clang-22.1.0`. A run that used no LLVM gets no tag."""
    versions = re.findall(r"\b(?:llvm|clang)-(\d[\d.]*)", toolchains)
    return {"version.llvm": " ".join(dict.fromkeys(versions))} if versions else {}


def experiment_id(client: "MlflowClient") -> str:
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


def search(client: "MlflowClient", condition: str, page_size: int = 1000) -> Iterator[Any]:
    """The experiment's runs that meet a condition, the latest first."""
    experiment, token = experiment_id(client), None
    while True:
        page = client.search_runs([experiment], condition, max_results=page_size, page_token=token)
        yield from page
        if not (token := page.token):
            return


@dataclass
class Run:
    client: "MlflowClient"
    id: str
    finished: bool = False
    """Whether an earlier attempt has recorded all of it."""
    _last_steps: dict[str, int] | None = None

    @classmethod
    def open(cls, client: "MlflowClient", key: str, name: str, parent: "Run | None" = None) -> "Run":
        """The run that `key` (letters, digits and dashes) names, created unless an earlier attempt did."""
        experiment = experiment_id(client)
        if found := client.search_runs([experiment], f"tags.`{_KEY}` = '{key}'", max_results=1):
            if not (finished := bool(parent) and found[0].info.status == "FINISHED"):
                client.update_run(found[0].info.run_id, "RUNNING")
            return cls(client, found[0].info.run_id, finished)
        tags = _versions() | {_KEY: key, "passlab.format": str(FORMAT)} | ({PARENT: parent.id} if parent else {})
        return cls(client, client.create_run(experiment, tags=tags, run_name=name).info.run_id, False, {})

    def children(self, condition: str = "") -> Iterator[Any]:
        return search(self.client, f"tags.`{PARENT}` = '{self.id}'" + (f" AND {condition}" if condition else ""))

    def describe(self, config: Mapping[str, Any], tags: Mapping[str, str]) -> None:
        """Records the config, without its secrets, as parameters and as config.yaml."""
        from mlflow.entities import Param, RunTag

        config = mask_settings(config)
        tags = {**tags, **_llvm_version_tag(tags.get("toolchain", ""))}
        recorded = self.client.get_run(self.id).data.params  # MLflow refuses to change a parameter
        texts = {safe_name(k): v if isinstance(v, str) else json.dumps(v) for k, v in flatten(config)}
        params = [Param(key, text[:_PARAMETER_LENGTH]) for key, text in texts.items() if key not in recorded]
        self.client.log_batch(self.id, params=params, tags=[RunTag(*tag) for tag in tags.items()])
        self.client.log_dict(self.id, dict(config), "config.yaml")

    def log(self, history: Iterable[tuple[int, Mapping[str, float]]]) -> None:
        """Each metric's steps must rise. Those that it already has are left out, so a call can be repeated."""
        from mlflow.entities import Metric

        # Until the batch is known to be in, only MLflow can say what it has.
        last, self._last_steps = self._last_steps, None
        if last is None:
            last = {metric.key: metric.step for metric in self.client.get_run(self.id).to_proto().data.metrics}
        now, batch = int(1000 * time.time()), []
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
            self.client.set_tag(self.id, "passlab.error", mask_credentials(error)[:_PARAMETER_LENGTH])
        self.client.set_terminated(self.id, status)
