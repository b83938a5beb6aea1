"""Keeps a sweep's runs in MLflow. Only the driver talks to it."""

import json
import re
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from passlab.agents import registry
from passlab.agents.agent import Step
from passlab.cluster.sweep_folder import SweepFolder
from passlab.experiments import served
from passlab.experiments.sweeps import plots
from passlab.experiments.sweeps.inheritance import best_of
from passlab.experiments.trials import checkpoints
from passlab.experiments.trials.summaries import TrialSummary, headlines
from passlab.experiments.trials.training import ARTIFACTS, Corpus, programs_of
from passlab.programs.program import corpus_hash
from passlab.tracking.models import register
from passlab.tracking.outbox import Outbox
from passlab.tracking.runs import Run, Status

_STATUSES: dict[str, Status] = {"finished": "FINISHED", "stopped": "FINISHED", "failed": "FAILED"}


def _is_policy(summary: TrialSummary) -> bool:
    agent = registry.find(summary.config.last_agent.name)
    chooses_passes = not issubclass(agent, Step) and not summary.config.stages[-1].environment
    return summary.status in ("finished", "stopped") and agent.learns and chooses_passes


class Recorder:
    """Its methods return at once, and the outbox's thread does the work."""

    def __init__(self, parent: Run, name: str, corpus: Corpus, sweep_folder: SweepFolder) -> None:
        self._parent, self._name, self._corpus, self._sweep_folder = parent, name, corpus, sweep_folder
        self._outbox = Outbox(partial(parent.client.get_run, parent.id))
        self._runs: dict[str, Run] = {}
        self._logged = Counter[str]()
        self._began = parent.client.get_run(parent.id).info.start_time / 1000

    def open(self, summary: TrialSummary, step: int) -> None:
        self._outbox.post(partial(self._open_run, summary, step))

    def log(self, summary: TrialSummary) -> None:
        self._outbox.post(partial(self._log, summary))

    def log_sweep(self, metrics: Mapping[str, float]) -> None:
        """By the seconds since it began."""
        self._outbox.post(partial(self._parent.log, [(max(int(time.time() - self._began), 0), metrics)]))

    def end(self, summary: TrialSummary, traceback: str) -> None:
        self._outbox.post(partial(self._end_run, summary, traceback))

    def finish(self, trials: Sequence[TrialSummary], last: Sequence[TrialSummary], metric: str, complete: bool) -> None:
        """Waits until all is recorded. The best trial is among the `last` step's."""
        if complete:
            self._outbox.post(partial(self._name_the_best, last, metric))
        self._outbox.post(partial(self._end_parent, trials, complete))
        self._outbox.close(hurry=not complete)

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
                tags | {"passlab.step": str(step), "toolchain": config.find_toolchain().label},
            )

    def _log(self, summary: TrialSummary) -> None:
        """All that the run lacks, so that a batch that failed leaves no gap."""
        history = summary.history[self._logged[summary.key] :]
        if not (run := self._runs[summary.key]).finished:
            run.log([*history, *headlines(history, summary.split)])
        self._logged[summary.key] += len(history)

    def _end_run(self, summary: TrialSummary, traceback: str) -> None:
        self._log(summary)
        if not (run := self._runs[summary.key]).finished:
            with checkpoints.opened(self._sweep_folder, summary.key) as checkpoint:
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

    def _name_the_best(self, last: Sequence[TrialSummary], metric: str) -> None:
        policies = [summary for summary in last if _is_policy(summary)]
        members: dict[str, list[TrialSummary]] = {}
        for summary in policies:
            alias = re.sub(r"[^\w-]", "-", summary.config.last_agent.name, flags=re.ASCII)
            members.setdefault(alias, []).append(summary)
        for alias, trials in (members | {"best": policies} if policies else {}).items():
            version = register(self._runs[best_of(trials, metric).key], self._name)
            self._parent.client.set_registered_model_alias(self._name, alias, version)
        # MLflow's table shows a sweep folded up, so its own row says how it did.
        if scored := [summary for summary in last if summary.score is not None]:
            best = best_of(scored, metric)
            self._parent.log([(0, {"best/score": best.score or 0})])
            self._parent.client.set_tag(self._parent.id, "best", f"{best.label} seed={best.config.seed}"[:250])

    def _end_parent(self, trials: Sequence[TrialSummary], complete: bool) -> None:
        for run in list(self._parent.children("attributes.status = 'RUNNING'")):
            self._parent.client.set_terminated(run.info.run_id, "KILLED")
        with tempfile.TemporaryDirectory() as folder:
            plots.plot_sweep(Path(folder), trials)
            self._parent.attach(Path(folder))
        failed = any(summary.status == "failed" for summary in trials)
        self._parent.end("KILLED" if not complete else "FAILED" if failed else "FINISHED")
