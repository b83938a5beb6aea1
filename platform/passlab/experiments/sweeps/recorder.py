"""Records a sweep and its trials in MLflow. Only the driver does, so the other nodes need no access to the store."""

import json
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from passlab.cluster.sweep_folder import SweepFolder
from passlab.experiments import served
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.reports import ranking, tables
from passlab.experiments.reports.comparison import CAUTION_TAG, Comparison
from passlab.experiments.sweeps import plots, winners
from passlab.experiments.trials import checkpoints
from passlab.experiments.trials.corpus import Corpus, hash_of_specs
from passlab.experiments.trials.summaries import TrialSummary, headlines
from passlab.experiments.trials.training import ARTIFACTS
from passlab.tracking.outbox import Outbox
from passlab.tracking.runs import DESCRIPTION_TAG, STATUS_TAG, Run, toolchain_tags


class Recorder:
    """The methods that record return at once, and the outbox's thread does the work."""

    def __init__(self, parent: Run, name: str, corpus: Corpus, sweep_folder: SweepFolder) -> None:
        self._parent = parent
        self._name = name
        self._corpus = corpus
        self._sweep_folder = sweep_folder
        self._outbox = Outbox(ping=partial(parent.client.get_run, parent.id))
        self._runs: dict[str, Run] = {}
        self._entries_logged = Counter[str]()
        self._began = parent.client.get_run(parent.id).info.start_time / 1000

    def describe_sweep(self, config: SweepConfig, corpus_digest: str) -> None:
        tags = {"corpus": corpus_digest} | toolchain_tags(config.examples[0].find_toolchain())
        if config.caution:
            tags[CAUTION_TAG] = config.caution
        self._outbox.post(partial(self._parent.describe, config.dump(), tags))

    def log_sweep(self, metrics: Mapping[str, float]) -> None:
        """Logs metrics on the sweep's own run, with the seconds since it began as the step."""
        second = max(int(time.time() - self._began), 0)
        self._outbox.post(partial(self._parent.log, [(second, metrics)]))

    def open_trial(self, trial: TrialSummary, step: int) -> None:
        self._outbox.post(partial(self._open_run, trial, step))

    def log_trial(self, trial: TrialSummary) -> None:
        self._outbox.post(partial(self._log_history, trial))

    def end_trial(self, trial: TrialSummary, traceback: str) -> None:
        self._outbox.post(partial(self._end_run, trial, traceback))

    def record_winners(self, trials: Sequence[TrialSummary], metric: str) -> None:
        self._outbox.post(partial(winners.record, self._parent, self._name, trials, self._runs, metric))

    def end_sweep(self, trials: Sequence[TrialSummary], complete: bool) -> None:
        self._outbox.post(partial(self._end_parent, trials, complete))

    def flush(self) -> None:
        """Waits until all is recorded, or until MLflow stops answering."""
        self._outbox.flush()

    def close(self, hurry: bool) -> None:
        """Waits for an MLflow that is down, briefly if in a `hurry`. Raises PasslabError if records are missing."""
        self._outbox.close(hurry)

    def _open_run(self, trial: TrialSummary, step: int) -> None:
        config = trial.config
        name = ranking.run_name(len(self._runs) + 1, trial.label, config.seed)
        run = Run.open(self._parent.client, f"{self._parent.id}-{trial.key}", name, self._parent)
        self._runs[trial.key] = run
        trial.run_id = run.id
        if run.finished:
            return
        toolchain = config.find_toolchain()
        tags = toolchain_tags(toolchain) | {
            ranking.STEP_TAG: str(step),
            ranking.MEASURE_TAG: winners.measure_on(trial.split, trial),
            ranking.BASELINE_TAG: toolchain.baseline_name(config.reward),
        }
        for split, specs in {"train": config.trained_on, "validation": config.validation, "test": config.test}.items():
            if specs:
                tags[f"corpus.{split}"] = hash_of_specs(self._corpus, specs)
        run.describe(config.model_dump(mode="json"), tags)

    def _log_history(self, trial: TrialSummary) -> None:
        """Logs all that the run lacks, so that a batch that failed leaves no gap."""
        run = self._runs[trial.key]
        history = trial.history[self._entries_logged[trial.key] :]
        if not run.finished:
            run.log([*history, *headlines(history, trial.split)])
        self._entries_logged[trial.key] += len(history)

    def _attach_artifacts(self, run: Run, trial: TrialSummary) -> None:
        with checkpoints.opened(self._sweep_folder, trial.key) as checkpoint:
            if not checkpoint:
                return
            folder = checkpoint[1] / ARTIFACTS
            if len(trial.history) > 1 and "train/R" in trial.latest:
                plots.plot_trial(folder, trial)
            if trial.set_aside:
                (folder / "set_aside.json").write_text(json.dumps(trial.set_aside, indent=1))
            if winners.is_policy(trial):
                served.describe(folder, run.id)
            run.attach(folder)

    def _end_run(self, trial: TrialSummary, traceback: str) -> None:
        self._log_history(trial)
        run = self._runs[trial.key]
        if not run.finished:
            self._attach_artifacts(run, trial)
            if traceback:
                run.client.log_text(run.id, traceback, "traceback.txt")
            if winners.is_policy(trial):
                winners.register(run, self._name, trial)
            if trial.status == "stopped":
                run.client.set_tag(run.id, STATUS_TAG, trial.status)
            run.end("FAILED" if trial.status == "failed" else "FINISHED", trial.error)
        trial.thin_out()

    def _end_parent(self, trials: Sequence[TrialSummary], complete: bool) -> None:
        client = self._parent.client
        for run in list(self._parent.children("attributes.status = 'RUNNING'")):
            client.set_terminated(run.info.run_id, "KILLED")
        with tempfile.TemporaryDirectory() as folder:
            plots.plot_sweep(Path(folder), trials)
            self._parent.attach(Path(folder))
        comparison = Comparison(self._parent)
        if comparison.rankings:
            # What the user has written in the description stays, above the ranking.
            notes = comparison.sweep.data.tags.get(DESCRIPTION_TAG, "").partition(tables.MARKDOWN_TITLE)[0].strip()
            client.set_tag(self._parent.id, DESCRIPTION_TAG, f"{notes}\n\n{tables.markdown(comparison)}".strip())
        if not complete:
            self._parent.end("KILLED")
        else:
            self._parent.end("FAILED" if any(trial.status == "failed" for trial in trials) else "FINISHED")
