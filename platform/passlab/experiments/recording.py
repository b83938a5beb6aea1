"""Records a sweep's trials as Tune reports on them. Only the driver talks to MLflow."""

import hashlib
import json
import re
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ray import tune

from passlab.experiments import plots, spaces
from passlab.experiments.config import SweepConfig, TrialConfig
from passlab.experiments.summaries import TrialSummary
from passlab.experiments.trainable import trial_config
from passlab.experiments.training import ARTIFACTS, Corpus, programs_of
from passlab.programs.program import corpus_hash
from passlab.tracking.runs import Run, Status, flatten

_STATUSES: dict[str, Status] = {
    "finished": "FINISHED",
    "stopped": "FINISHED",
    "failed": "FAILED",
    "interrupted": "KILLED",
}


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


def _ending(trial: Any) -> str:
    """Tune marks a trial done whether its budget or the scheduler ended it."""
    return "finished" if trial.last_result.get("reached_end") else "stopped"


def _cause(trial: Any) -> str:
    """passlab's own message, or else the last line of the traceback and where the rest is."""
    text = Path(trial.error_file).read_text().strip()
    if messages := re.findall(r"^passlab\.[\w.]+Error: (.*)", text, re.MULTILINE):
        return str(messages[-1])
    return f"{text.splitlines()[-1]} (the traceback is in {trial.storage.trial_fs_path})"


class Recorder(tune.Callback):
    def __init__(self, parent: Run, sweep: SweepConfig, corpus: Corpus, notify: Callable[[TrialSummary], None]) -> None:
        self._parent, self._sweep, self._corpus, self._notify = parent, sweep, corpus, notify
        self._runs: dict[str, Run] = {}
        self._copies: Counter[str] = Counter()
        self.summaries: dict[str, TrialSummary] = {}

    def _open(self, trial: Any) -> TrialSummary:
        if trial.trial_id not in self.summaries:
            config = trial_config(trial.config, self._sweep.settings)
            resolved, label = config.model_dump(mode="json"), _label(config, self._sweep)
            # Named by its config, since Tune gives a trial a new id if the sweep died before saving its state.
            digest = hashlib.sha256(json.dumps(resolved, sort_keys=True).encode()).hexdigest()[:16]
            self._copies[digest] += 1
            key = f"{self._parent.id}-{digest}-{self._copies[digest]}"
            run = Run.open(self._parent.client, key, f"{label} seed={config.seed}"[:250], self._parent)
            splits = {"train": config.trained_on, "validation": config.validation, "test": config.test}
            hashes = {
                f"corpus.{s}": corpus_hash(programs_of(self._corpus, specs)) for s, specs in splits.items() if specs
            }
            run.describe(resolved, hashes)
            self._runs[trial.trial_id] = run
            self.summaries[trial.trial_id] = TrialSummary(run.id, label, config, history=run.history())
        return self.summaries[trial.trial_id]

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._notify(self._open(trial))

    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        summary, run = self._open(trial), self._runs[trial.trial_id]
        summary.history += [(step, metrics) for step, metrics in result["history"] if step > run.last_step]
        run.log(result["history"])
        self._notify(summary)

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._end(trial, _ending(trial))

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._open(trial).error = _cause(trial)
        self._end(trial, "failed")

    def _end(self, trial: Any, status: str) -> None:
        summary, run = self._open(trial), self._runs[trial.trial_id]
        if trial.checkpoint:
            with trial.checkpoint.as_directory() as folder:
                run.attach(Path(folder, ARTIFACTS))
        if len(summary.history) > 1 and "train/R" in summary.latest:
            with tempfile.TemporaryDirectory() as folder:
                plots.plot_trial(Path(folder), summary)
                run.attach(Path(folder))
        summary.status = status
        run.end(_STATUSES[status], summary.error)
        self._notify(summary)

    def finish(self, trials: list[Any]) -> None:
        """Ends every run that is still open, and then the parent. There are no `trials` if Tune was cut short."""
        for trial in trials:
            if trial.status == "TERMINATED" and trial.trial_id not in self.summaries:  # before a resume
                self._end(trial, _ending(trial))
        for trial_id, summary in self.summaries.items():
            if summary.status == "running":
                summary.status = "interrupted"
                self._runs[trial_id].end("KILLED")
        with tempfile.TemporaryDirectory() as folder:
            plots.plot_sweep(Path(folder), list(self.summaries.values()))
            self._parent.attach(Path(folder))
        failed = any(summary.status == "failed" for summary in self.summaries.values())
        self._parent.end("KILLED" if not trials else "FAILED" if failed else "FINISHED")
