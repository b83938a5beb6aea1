"""Hears what Tune reports on a sweep's trials, keeps their summaries, and has them recorded."""

import logging
import math
import pickle
import time
from collections.abc import Callable
from typing import Any

from ray import tune

from passlab.cluster.controller import PoolController, Usage
from passlab.cluster.sweep_folder import SweepFolder
from passlab.experiments.configs import spaces
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.configs.trial import TrialConfig
from passlab.experiments.sweeps.recorder import Recorder
from passlab.experiments.trials import checkpoints
from passlab.experiments.trials.summaries import TrialSummary
from passlab.experiments.trials.trainable import UPDATE, TrialUpdate, trial_config
from passlab.tracking.runs import flatten

_USAGE_SECONDS, _START_SECONDS = 5, 60

logger = logging.getLogger(__name__)


def _label(config: TrialConfig, sweep: SweepConfig) -> str:
    """The agent, and each of its values that the sweep varies."""
    values = dict(flatten(config.model_dump(mode="json")))
    varied = {key for key, *_ in spaces.find(sweep.space)}
    for example in sweep.examples:
        if example.agent.name == config.agent.name:
            varied |= {key for key, value in flatten(example.model_dump(mode="json")) if values.get(key) != value}
    words = [
        f"{key.removeprefix('agent.')}={f'{value:.3g}' if isinstance(value, float) else value}"
        for key, value in values.items()
        if key in varied - {"seed", "agent.name"}
    ]
    agents = dict.fromkeys(config.agent_of(stage).name for stage in range(len(config.stages)))
    return " ".join([", ".join(agents), *words])


class SweepCallback(tune.Callback):
    def __init__(
        self,
        recorder: Recorder,
        sweep_folder: SweepFolder,
        controller: PoolController,
        notify: Callable[[TrialSummary], None],
    ) -> None:
        self._recorder, self._sweep_folder, self._controller, self._notify = recorder, sweep_folder, controller, notify
        self._trials: list[TrialSummary] = []
        self._usage, self._usage_at = Usage(), time.monotonic()
        self._complain_at = time.monotonic() + _START_SECONDS
        self._metric = "R"
        self.summaries: dict[str, TrialSummary] = {}

    def begin(self, number: int, step: SweepConfig) -> list[TrialSummary]:
        """The list that the step's trials will join."""
        self._number, self._step, self._metric = number, step, step.settings.tune.metric
        self._trials = []
        return self._trials

    def _open(self, trial: Any) -> TrialSummary:
        if (key := str(trial)) not in self.summaries:
            config = trial_config(trial.config, self._step.settings)
            self.summaries[key] = summary = TrialSummary(key, _label(config, self._step), config)
            self._trials.append(summary)
            self._recorder.open(summary, self._number)
        return self.summaries[key]

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._notify(self._open(trial))

    def _hear(self, trial: Any, result: dict[str, Any]) -> TrialUpdate:
        summary, update = self._open(trial), pickle.loads(result[UPDATE])
        known = summary.history[-1][0] if summary.history else -1
        if fresh := [(step, metrics) for step, metrics in update.history if step > known]:
            summary.history += fresh
            self._recorder.log(summary)
        summary.set_aside |= update.set_aside
        return update  # type: ignore[no-any-return]

    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        self._hear(trial, result)
        self._notify(self._open(trial))

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        update = self._hear(trial, trial.last_result)
        trial.run_metadata.last_result.pop(UPDATE)
        if update.status == "running":
            checkpoints.mark_stopped(self._sweep_folder, str(trial))
        self._end(trial, "stopped" if update.status == "running" else update.status, update.error, update.traceback)

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._end(trial, "failed", "its process died each time that it was started", str(trial.get_error()))

    def _end(self, trial: Any, status: str, error: str, traceback: str) -> None:
        summary = self._open(trial)
        summary.status, summary.error = status, error
        self._recorder.end(summary, traceback)
        self._notify(summary)

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if time.monotonic() - self._usage_at >= _USAGE_SECONDS:
            self._log_usage()
        if not self.summaries and time.monotonic() > self._complain_at:
            self._complain_at = math.inf
            logger.warning("no trial has started yet: Ray has no node with a free gigabyte, or cannot start a worker")

    def _log_usage(self) -> None:
        before, self._usage, self._usage_at = self._usage, self._controller.usage, time.monotonic()
        if offered := self._usage.sandbox_seconds - before.sandbox_seconds:
            busy = self._usage.busy_seconds - before.busy_seconds
            metrics = {
                "pool/sandboxes": self._usage.sandboxes,
                "pool/busy": busy / offered,
                "pool/sandbox_seconds": offered,
            }
            self._recorder.log_sweep(metrics)

    def finish(self, complete: bool) -> None:
        """Ends every run that is still open, and then the parent."""
        for summary in self.summaries.values():
            summary.status = "interrupted" if summary.status == "running" else summary.status
        self._log_usage()
        self._recorder.finish(list(self.summaries.values()), self._trials, self._metric, complete)
