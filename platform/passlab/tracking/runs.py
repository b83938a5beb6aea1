"""MLflow runs: a parent for each sweep, and a child for each trial."""

import json
import platform
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from passlab.compilers import toolchain
from passlab.errors import InputError
from passlab.tracking.store import artifact_root

if TYPE_CHECKING:
    from mlflow import MlflowClient

EXPERIMENT = "passlab"
FORMAT = 1
Status = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]
_PARENT, _KEY = "mlflow.parentRunId", "passlab.key"
_LIBRARIES = ("passlab", "evosax", "gymnasium", "jax", "mlflow", "numba", "numpy", "ray", "torch")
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


def _versions() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in _LIBRARIES}
    versions |= {"llvm": toolchain.VERSION, "python": platform.python_version()}
    return {f"version.{name}": version for name, version in versions.items()}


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


@dataclass
class Run:
    client: "MlflowClient"
    id: str
    last_step: int = -1
    """Metrics up to this step are already recorded, and are not recorded again."""

    @classmethod
    def open(cls, client: "MlflowClient", key: str, name: str, parent: "Run | None" = None) -> "Run":
        """The run that `key` (letters, digits and dashes) names, created unless an earlier attempt did."""
        experiment = experiment_id(client)
        if found := client.search_runs([experiment], f"tags.`{_KEY}` = '{key}'", max_results=1):
            client.update_run(found[0].info.run_id, "RUNNING")
            return cls(client, found[0].info.run_id, int(found[0].data.metrics.get("iteration", -1)))
        tags = _versions() | {_KEY: key, "passlab.format": str(FORMAT)} | ({_PARENT: parent.id} if parent else {})
        return cls(client, client.create_run(experiment, tags=tags, run_name=name).info.run_id)

    def describe(self, config: Mapping[str, Any], tags: Mapping[str, str]) -> None:
        from mlflow.entities import Param, RunTag

        recorded = self.client.get_run(self.id).data.params  # MLflow refuses to change a parameter
        texts = {safe_name(k): v if isinstance(v, str) else json.dumps(v) for k, v in flatten(config)}
        params = [Param(key, text[:_PARAMETER_LENGTH]) for key, text in texts.items() if key not in recorded]
        self.client.log_batch(self.id, params=params, tags=[RunTag(*tag) for tag in tags.items()])
        self.client.log_dict(self.id, dict(config), "config.yaml")

    def log(self, history: Iterable[tuple[int, Mapping[str, float]]]) -> None:
        from mlflow.entities import Metric

        now = int(1000 * time.time())
        fresh = [(step, metrics) for step, metrics in history if step > self.last_step]
        batch = [Metric(key, float(value), now, step) for step, metrics in fresh for key, value in metrics.items()]
        if batch:
            self.client.log_batch(self.id, batch)
            self.last_step = fresh[-1][0]

    def history(self) -> list[tuple[int, dict[str, float]]]:
        """What an earlier attempt recorded."""
        steps: dict[int, dict[str, float]] = {}
        for key in self.client.get_run(self.id).data.metrics if self.last_step >= 0 else ():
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
            self.end("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED", str(error))
            raise
        self.end("FINISHED")

    def end(self, status: Status, error: str = "") -> None:
        if error:
            self.client.set_tag(self.id, "passlab.error", error[:_PARAMETER_LENGTH])
        self.client.set_terminated(self.id, status)
