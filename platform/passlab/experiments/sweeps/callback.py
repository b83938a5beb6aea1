"""Receives what Tune reports on a sweep's trials, keeps their summaries, and passes them to the recorder."""

import logging
import math
import pickle
import time
from collections.abc import Callable, Iterable
from typing import Any

from ray import tune

from passlab.cluster.controller import PoolController, Usage
from passlab.cluster.sweep_folder import SweepFolder
from passlab.compilers.loading import report_skipped
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.sweeps.names import trial_label
from passlab.experiments.sweeps.recorder import Recorder
from passlab.experiments.trials import checkpoints
from passlab.experiments.trials.summaries import TrialSummary
from passlab.experiments.trials.trainable import UPDATE, TrialUpdate, trial_config

_USAGE_SECONDS = 5
_START_WARNING_SECONDS = 60

logger = logging.getLogger(__name__)


class SweepCallback(tune.Callback):
    def __init__(
        self,
        recorder: Recorder,
        sweep_folder: SweepFolder,
        controller: PoolController,
        notify: Callable[[TrialSummary], None],
        skipped: Iterable[str],
    ) -> None:
        """`skipped` names the bad files that have been reported already."""
        self._skipped = set(skipped)
        self.summaries: dict[str, TrialSummary] = {}
        self._recorder = recorder
        self._sweep_folder = sweep_folder
        self._controller = controller
        self._notify = notify
        self._step_trials: list[TrialSummary] = []
        self._logged_usage = Usage()
        self._usage_logged_at = time.monotonic()
        self._warn_at = time.monotonic() + _START_WARNING_SECONDS

    def begin_step(self, number: int, step: SweepConfig) -> list[TrialSummary]:
        """Gives the list to which the step's trials will be added as they start."""
        self._step_number = number
        self._step = step
        self._step_trials = []
        return self._step_trials

    def _summary_of(self, trial: Any) -> TrialSummary:
        key = str(trial)
        if key not in self.summaries:
            config = trial_config(trial.config, self._step.settings)
            self.summaries[key] = TrialSummary(key, trial_label(config, self._step), config)
            self._step_trials.append(self.summaries[key])
            self._recorder.open_trial(self.summaries[key], self._step_number)
        return self.summaries[key]

    def _apply_update(self, trial: Any, result: dict[str, Any]) -> TrialUpdate:
        summary = self._summary_of(trial)
        update: TrialUpdate = pickle.loads(result[UPDATE])
        last_step = summary.history[-1][0] if summary.history else -1
        if new := [(step, metrics) for step, metrics in update.history if step > last_step]:
            summary.history += new
            self._recorder.log_trial(summary)
        summary.set_aside |= update.set_aside
        report_skipped({name: fault for name, fault in update.skipped.items() if name not in self._skipped})
        self._skipped.update(update.skipped)
        return update

    def _end(self, trial: Any, status: str, error: str, traceback: str) -> None:
        summary = self._summary_of(trial)
        summary.status = status
        summary.error = error
        self._recorder.end_trial(summary, traceback)
        self._notify(summary)

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._notify(self._summary_of(trial))

    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        self._apply_update(trial, result)
        self._notify(self._summary_of(trial))

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        update = self._apply_update(trial, trial.last_result)
        trial.run_metadata.last_result.pop(UPDATE)  # Tune keeps every trial's last result until the end
        if update.status == "running":  # so it is the scheduler that has ended it
            checkpoints.mark_stopped(self._sweep_folder, str(trial))
            update.status = "stopped"
        self._end(trial, update.status, update.error, update.traceback)

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._end(trial, "failed", "its process died each time that it was started", str(trial.get_error()))

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        """Tune calls this after each turn of its event loop."""
        if time.monotonic() - self._usage_logged_at >= _USAGE_SECONDS:
            self._log_usage()
        if not self.summaries and time.monotonic() > self._warn_at:
            self._warn_at = math.inf
            logger.warning("no trial has started yet: Ray has no node with a free gigabyte, or cannot start a worker")

    def _log_usage(self) -> None:
        usage = self._controller.usage
        offered = usage.sandbox_seconds - self._logged_usage.sandbox_seconds
        busy = usage.busy_seconds - self._logged_usage.busy_seconds
        self._logged_usage = usage
        self._usage_logged_at = time.monotonic()
        if offered:
            share = min(max(busy / offered, 0), 1)  # the two clocks are read microseconds apart
            self._recorder.log_sweep(
                {"pool/sandboxes": usage.sandboxes, "pool/busy": share, "pool/sandbox_seconds": offered}
            )

    def finish(self, complete: bool) -> None:
        """Has the recorder end every run that is still open, and then the sweep's."""
        for summary in self.summaries.values():
            if summary.status == "running":
                summary.status = "interrupted"
        self._log_usage()
        if complete:
            self._recorder.record_winners(self._step_trials, self._step.settings.tune.metric)
        self._recorder.end_sweep(list(self.summaries.values()), complete)
