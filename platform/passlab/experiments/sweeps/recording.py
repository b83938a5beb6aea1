"""Records a sweep's trials as Tune reports on them. Only the driver talks to MLflow."""

import json
import logging
import math
import pickle
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ray import tune

from passlab.agents import registry
from passlab.agents.agent import Step
from passlab.cluster.shelf import Shelf
from passlab.cluster.steward import Steward, Usage
from passlab.experiments import served
from passlab.experiments.configs import spaces
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.configs.trial import TrialConfig
from passlab.experiments.sweeps import plots
from passlab.experiments.sweeps.inheriting import best_of
from passlab.experiments.trials import checkpoints
from passlab.experiments.trials.summaries import TrialSummary, headlines
from passlab.experiments.trials.trainable import NEWS, News, trial_config
from passlab.experiments.trials.training import ARTIFACTS, Corpus, programs_of
from passlab.programs.program import corpus_hash, toolchain_name
from passlab.tracking.models import register
from passlab.tracking.outbox import Outbox
from passlab.tracking.runs import Run, Status, flatten

_STATUSES: dict[str, Status] = {"finished": "FINISHED", "stopped": "FINISHED", "failed": "FAILED"}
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


class Recorder(tune.Callback):
    """Tune's thread keeps the summaries, and the outbox's thread keeps the runs."""

    def __init__(
        self,
        parent: Run,
        name: str,
        corpus: Corpus,
        shelf: Shelf,
        steward: Steward,
        notify: Callable[[TrialSummary], None],
    ) -> None:
        self._parent, self._name, self._corpus, self._shelf = parent, name, corpus, shelf
        self._steward, self._notify, self._outbox = steward, notify, Outbox(partial(parent.client.get_run, parent.id))
        self._runs: dict[str, Run] = {}
        self._logged = Counter[str]()
        self._trials: list[TrialSummary] = []
        self._usage, self._usage_at = Usage(), time.monotonic()
        self._complain_at = time.monotonic() + _START_SECONDS
        self._began = parent.client.get_run(parent.id).info.start_time / 1000
        self.summaries: dict[str, TrialSummary] = {}

    def begin(self, number: int, step: SweepConfig) -> list[TrialSummary]:
        """The list that the step's trials will join."""
        self._number, self._step = number, step
        self._trials = []
        return self._trials

    def _open(self, trial: Any) -> TrialSummary:
        if (key := str(trial)) not in self.summaries:
            config = trial_config(trial.config, self._step.settings)
            self.summaries[key] = summary = TrialSummary(key, _label(config, self._step), config)
            self._trials.append(summary)
            self._outbox.post(partial(self._open_run, summary, self._number))
        return self.summaries[key]

    def _open_run(self, summary: TrialSummary, step: int) -> None:
        config, parent = summary.config, self._parent
        run = Run.open(parent.client, f"{parent.id}-{summary.key}", f"{summary.label} seed={config.seed}"[:250], parent)
        self._runs[summary.key], summary.run_id = run, run.id
        if not run.finished:
            splits = {"train": config.trained_on, "validation": config.validation, "test": config.test}
            tags = {
                f"corpus.{s}": corpus_hash(programs_of(self._corpus, specs)) for s, specs in splits.items() if specs
            }
            run.describe(
                config.model_dump(mode="json"),
                tags | {"passlab.step": str(step), "toolchain": toolchain_name(config.compiler)},
            )

    def _log(self, summary: TrialSummary) -> None:
        """All that the run lacks, so that a batch that failed leaves no gap."""
        history = summary.history[self._logged[summary.key] :]
        if not (run := self._runs[summary.key]).finished:
            run.log([*history, *headlines(history, summary.split)])
        self._logged[summary.key] += len(history)

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._notify(self._open(trial))

    def _hear(self, trial: Any, result: dict[str, Any]) -> News:
        summary, news = self._open(trial), pickle.loads(result[NEWS])
        known = summary.history[-1][0] if summary.history else -1
        if fresh := [(step, metrics) for step, metrics in news.history if step > known]:
            summary.history += fresh
            self._outbox.post(partial(self._log, summary))
        summary.set_aside |= news.set_aside
        return news  # type: ignore[no-any-return]

    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        self._hear(trial, result)
        self._notify(self._open(trial))

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        news = self._hear(trial, trial.last_result)
        trial.run_metadata.last_result.pop(NEWS)
        if news.status == "running":
            checkpoints.mark_stopped(self._shelf, str(trial))
        self._end(trial, "stopped" if news.status == "running" else news.status, news.error, news.traceback)

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._end(trial, "failed", "its process died each time that it was started", str(trial.get_error()))

    def _end(self, trial: Any, status: str, error: str, traceback: str) -> None:
        summary = self._open(trial)
        summary.status, summary.error = status, error
        self._outbox.post(partial(self._end_run, summary, traceback))
        self._notify(summary)

    def _end_run(self, summary: TrialSummary, traceback: str) -> None:
        self._log(summary)
        if not (run := self._runs[summary.key]).finished:
            with checkpoints.opened(self._shelf, summary.key) as checkpoint:
                if checkpoint:
                    folder = checkpoint[1] / ARTIFACTS
                    if len(summary.history) > 1 and "train/R" in summary.latest:
                        plots.plot_trial(folder, summary)
                    if summary.set_aside:
                        (folder / "set_aside.json").write_text(json.dumps(summary.set_aside, indent=1))
                    if _is_policy(summary):
                        served.describe(folder, run.id)
                    run.attach(folder)
            if traceback:
                run.client.log_text(run.id, traceback, "traceback.txt")
            if _is_policy(summary):
                register(run, self._name)
            run.end(_STATUSES[summary.status], summary.error)
        summary.thin_out()

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if time.monotonic() - self._usage_at >= _USAGE_SECONDS:
            self._log_usage()
        if not self.summaries and time.monotonic() > self._complain_at:
            self._complain_at = math.inf
            logger.warning("no trial has started yet: Ray has no node with a free gigabyte, or cannot start a worker")

    def _log_usage(self) -> None:
        before, self._usage, self._usage_at = self._usage, self._steward.usage, time.monotonic()
        if offered := self._usage.sandbox_seconds - before.sandbox_seconds:
            busy = self._usage.busy_seconds - before.busy_seconds
            metrics = {
                "pool/sandboxes": self._usage.sandboxes,
                "pool/busy": busy / offered,
                "pool/sandbox_seconds": offered,
            }
            self._outbox.post(partial(self._parent.log, [(max(int(time.time() - self._began), 0), metrics)]))

    def _name_the_best(self) -> None:
        policies = [summary for summary in self._trials if _is_policy(summary)]
        members: dict[str, list[TrialSummary]] = {}
        for summary in policies:
            members.setdefault(re.sub(r"[^\w-]", "-", summary.config.last_agent.name, flags=re.ASCII), []).append(
                summary
            )
        for alias, trials in (members | {"best": policies} if policies else {}).items():
            version = register(self._runs[best_of(trials, self._step.settings.tune.metric).key], self._name)
            self._parent.client.set_registered_model_alias(self._name, alias, version)

    def _end_parent(self, complete: bool) -> None:
        for run in list(self._parent.children("attributes.status = 'RUNNING'")):
            self._parent.client.set_terminated(run.info.run_id, "KILLED")
        with tempfile.TemporaryDirectory() as folder:
            plots.plot_sweep(Path(folder), list(self.summaries.values()))
            self._parent.attach(Path(folder))
        # MLflow's table shows a sweep folded up, so its own row says how it did.
        if scored := [summary for summary in self._trials if summary.score is not None and complete]:
            best = best_of(scored, self._step.settings.tune.metric)
            self._parent.log([(0, {"best/score": best.score or 0})])
            self._parent.client.set_tag(self._parent.id, "best", f"{best.label} seed={best.config.seed}"[:250])
        failed = any(summary.status == "failed" for summary in self.summaries.values())
        self._parent.end("KILLED" if not complete else "FAILED" if failed else "FINISHED")

    def finish(self, complete: bool) -> None:
        """Ends every run that is still open, and then the parent."""
        for summary in self.summaries.values():
            summary.status = "interrupted" if summary.status == "running" else summary.status
        self._log_usage()
        if complete:
            self._outbox.post(self._name_the_best)
        self._outbox.post(partial(self._end_parent, complete))
        self._outbox.close(hurry=not complete)


def _is_policy(summary: TrialSummary) -> bool:
    agent = registry.find(summary.config.last_agent.name)
    chooses_passes = not issubclass(agent, Step) and not summary.config.stages[-1].environment
    return summary.status in ("finished", "stopped") and agent.learns and chooses_passes
