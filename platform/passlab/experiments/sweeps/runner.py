"""Runs a sweep: loads its programs, starts the pool, and has Tune run the trials of each step."""

import logging
import os
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from passlab import paths
from passlab.cluster.local import is_private, ray_session
from passlab.cluster.sweep_folder import SweepFolder
from passlab.compilers.lazy_programs import faults_of
from passlab.compilers.setups import SetupConfig
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.reports import tables
from passlab.experiments.reports.comparison import Comparison
from passlab.experiments.sweeps import inheritance, names, record
from passlab.experiments.sweeps.corpora import load_corpus
from passlab.experiments.trials.corpus import Corpus, hash_of_specs
from passlab.experiments.trials.summaries import TrialSummary
from passlab.tracking.runs import Run
from passlab.tracking.store import connect

if TYPE_CHECKING:
    import pandas as pd

    from passlab.cluster.ray_pool import RayPool

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sweep:
    """A sweep that this process has run. Its tables are read from MLflow."""

    name: str
    run_id: str
    trials: list[TrialSummary]
    complete: bool
    """False if it was interrupted."""

    def __repr__(self) -> str:
        return f"Sweep({self.name!r}, {len(self.trials)} trials)"

    @property
    def problems(self) -> list[str]:
        """A line for each program that was set aside, and for each trial that failed."""
        set_aside = {program: cause for trial in self.trials for program, cause in trial.set_aside.items()}
        failed = [trial for trial in self.trials if trial.status == "failed"]
        return [f"{program} was set aside: {cause}" for program, cause in set_aside.items()] + [
            f"{trial.label} seed={trial.config.seed} failed: {trial.error}" for trial in failed
        ]

    def _comparison(self) -> Comparison:
        return Comparison(Run(connect(), self.run_id))

    @property
    def results(self) -> pd.DataFrame:
        """A row for each trial, with its latest metrics and its config under their names in MLflow."""
        return tables.data_frame(tables.trial_records(self._comparison()))

    @property
    def ranking(self) -> pd.DataFrame:
        """A row for each config, best first, with its mean score over the seeds."""
        return tables.data_frame(tables.all_ranking_records(self._comparison()))

    def latex(self) -> str:
        """The ranking as a LaTeX table, which needs the booktabs package."""
        return tables.latex(self._comparison())


def _import_libraries() -> None:
    """This takes seconds, as does the start of Ray's own processes, so it is done meanwhile."""
    connect()
    import_module("passlab.experiments.sweeps.tuner")
    import_module("passlab.experiments.sweeps.callback")


def _start_pool(config: SweepConfig, stack: ExitStack) -> RayPool:
    """Ray is imported only here and below, once `ray_session` has set the variables that it reads."""
    stack.enter_context(ray_session(meanwhile=_import_libraries))
    from passlab.cluster.hosts import SandboxConfig
    from passlab.cluster.ray_pool import ray_pool

    options = config.settings.pool
    setups = {SetupConfig(toolchain=trial.toolchain, sandbox=trial.sandbox) for trial in config.examples}
    sandbox_config = SandboxConfig(config.limits, list(setups))
    return stack.enter_context(ray_pool(options.sandboxes, sandbox_config, options.cores, reserve=True))


def run_sweep(
    config: SweepConfig,
    name: str,
    notify: Callable[[TrialSummary], None] = lambda _: None,
    bundled: Corpus | None = None,
    show: Callable[[Sweep], None] = lambda _: None,
) -> Sweep:
    """Starts the sweep of this name, or resumes it. Ctrl-C gives a sweep that is not complete.

    `notify` is called whenever a trial starts, reports or ends. `show` is called when they have all ended, before
    any wait for an MLflow server that is down. `bundled` holds the programs that `passlab submit` has compiled.
    """
    # The outbox tries again for as long as it takes. MLflow's own retries could create a run twice.
    os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "0"
    for example in config.examples:
        for stage in range(len(example.stages)):
            example.agent_of(stage).config.check_resources()
    location = names.location_of(config, name)
    sweep_folder = SweepFolder.at(location)
    corpus = load_corpus(config, bundled or {}, pool_sees_files=is_private(), lists=record.has_lists(sweep_folder))
    corpus_digest = hash_of_specs(corpus, list(corpus))
    inheritances = inheritance.from_runs(config.settings.inherit)
    if config.caution:
        logger.warning("%s", config.caution)
    with paths.exclusively(f"sweep {location}", f"sweep '{name}'"), warnings.catch_warnings(action="ignore"):
        stored = record.claim(sweep_folder, config, corpus_digest)
        with ExitStack() as cluster:
            pool = _start_pool(config, cluster)
            from passlab.experiments.sweeps import migration, tuner
            from passlab.experiments.sweeps.callback import SweepCallback
            from passlab.experiments.sweeps.recorder import Recorder
            from passlab.experiments.trials.trainable import TrialContext

            parent = Run.open(connect(), stored["key"], name)
            recorder = Recorder(parent, name, corpus, sweep_folder)
            callback = SweepCallback(recorder, sweep_folder, pool.controller, notify, faults_of(corpus.values()))
            complete = False
            try:
                recorder.describe_sweep(config, corpus_digest)
                if stored["format"] == 1:
                    migration.migrate(sweep_folder, stored, config, parent)
                for number, step in enumerate(config.steps):
                    trials = callback.begin_step(number, step)
                    context = TrialContext(step, pool, corpus, sweep_folder.shared(), inheritances)
                    tuner.run_step(number, context, location, callback)
                    # A failed trial may yet be the best, so no later step builds on the others.
                    if step is config.steps[-1] or any(trial.status == "failed" for trial in trials):
                        break
                    inheritances = inheritance.hand_on(inheritances, trials, step.settings.tune.metric, sweep_folder)
                complete = True
            except KeyboardInterrupt:
                pass
            finally:
                callback.finish(complete)
                cluster.close()  # the cluster's cores are not held while MLflow is waited for
                recorder.flush()
                sweep = Sweep(name, parent.id, list(callback.summaries.values()), complete)
                if sweep.trials:
                    show(sweep)
                recorder.close(hurry=not complete)
    return sweep
