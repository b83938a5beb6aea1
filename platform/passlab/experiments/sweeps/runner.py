"""Runs a sweep: loads its programs, starts the pool, and has Tune run the trials of each step."""

import logging
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from passlab import paths
from passlab.cluster.local import ray_session
from passlab.cluster.sweep_folder import SweepFolder
from passlab.compilers.setups import SetupConfig
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.sweeps import inheritance, names
from passlab.experiments.sweeps.corpora import load_corpus
from passlab.experiments.trials.checkpoints import FORMAT
from passlab.experiments.trials.summaries import TrialSummary
from passlab.experiments.trials.training import Corpus, programs_of
from passlab.programs.program import corpus_hash
from passlab.tracking.runs import Run
from passlab.tracking.store import connect

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sweep:
    name: str
    run_id: str
    trials: list[TrialSummary]
    complete: bool


def _inside(storage: str, name: str) -> str:
    if not (uri := urlsplit(storage)).scheme:
        return f"{storage}/{name}"
    return uri._replace(path=f"{uri.path.rstrip('/')}/{quote(name)}").geturl()


def run_sweep(
    config: SweepConfig,
    name: str,
    notify: Callable[[TrialSummary], None] = lambda _: None,
    bundled: Corpus | None = None,
) -> Sweep:
    """Starts the sweep of this name, or goes on with it. Ctrl-C gives a sweep that is not complete.

    `notify` is called whenever a trial starts, reports or ends.
    """
    # The outbox tries again for as long as it takes. MLflow's own retries could create a run twice.
    os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "0"
    corpus, settings = load_corpus(config, bundled or {}), config.settings
    if config.caution:
        logger.warning("%s", config.caution)
    inheritances = inheritance.from_runs(settings.inherit)
    storage, digest = _inside(names.storage(config), name), corpus_hash(programs_of(corpus, list(corpus)))
    with paths.exclusively(f"sweep {storage}", f"sweep '{name}'"), warnings.catch_warnings(action="ignore"):
        record = names.claim(sweep_folder := SweepFolder.at(storage), config, digest)
        with ray_session(meanwhile=connect):
            from passlab.cluster.hosts import SandboxConfig
            from passlab.cluster.ray_pool import ray_pool

            setups = {SetupConfig(toolchain=trial.toolchain, sandbox=trial.sandbox) for trial in config.examples}
            with ray_pool(
                settings.pool.sandboxes, SandboxConfig(settings.pool.limits, list(setups)), settings.pool.cores
            ) as pool:
                from passlab.experiments.sweeps import migration, tuner
                from passlab.experiments.sweeps.callback import SweepCallback
                from passlab.experiments.sweeps.recorder import Recorder
                from passlab.experiments.trials.trainable import TrialContext

                parent, complete = Run.open(connect(), record["key"], name), False
                callback = SweepCallback(
                    Recorder(parent, name, corpus, sweep_folder), sweep_folder, pool.controller, notify
                )
                try:
                    parent.describe(config.dump(), {"corpus": digest})
                    if record["format"] < FORMAT:
                        migration.migrate(sweep_folder, record, config, parent)
                    for number, step in enumerate(config.steps):
                        trials = callback.begin(number, step)
                        tuner.run_step(
                            number,
                            TrialContext(step, pool, corpus, sweep_folder.shared(), inheritances),
                            storage,
                            callback,
                        )
                        # A failed trial may yet be the best, so no later step builds on the others.
                        if step is config.steps[-1] or any(trial.status == "failed" for trial in trials):
                            break
                        inheritances = inheritance.hand_on(
                            inheritances, trials, step.settings.tune.metric, sweep_folder
                        )
                    complete = True
                except KeyboardInterrupt:
                    pass
                finally:
                    callback.finish(complete)
    return Sweep(name, parent.id, list(callback.summaries.values()), complete)
