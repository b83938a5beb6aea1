"""Runs a sweep: loads its programs, starts the pool, and has Tune run the trials."""

import json
import logging
import os
import re
import secrets
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from passlab import paths
from passlab.agents import registry
from passlab.cluster.local import ray_session
from passlab.compilers import rewards
from passlab.compilers.jobs import Job, Pool, Setup
from passlab.compilers.local_pool import LocalPool, core_count
from passlab.compilers.views import first_cost
from passlab.errors import InputError
from passlab.experiments import spaces
from passlab.experiments.config import SweepConfig
from passlab.experiments.summaries import TrialSummary
from passlab.experiments.training import Corpus, programs_of
from passlab.programs.invocations import with_invocations
from passlab.programs.loading import load_usable
from passlab.programs.program import corpus_hash
from passlab.programs.sources import find_each
from passlab.tracking.runs import Run
from passlab.tracking.store import connect

_RECORD = "sweep.json"
_FORMAT = 1
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # MLflow has it all
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # which would make an interrupted sweep look finished
    "TUNE_GLOBAL_CHECKPOINT_S": "5",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sweep:
    name: str
    run_id: str
    trials: list[TrialSummary]
    complete: bool


def sweeps_folder() -> Path:
    return paths.home() / "sweeps"


def load_corpus(config: SweepConfig) -> Corpus:
    """Everything that can be wrong with the programs is found here, before Ray starts."""
    settings, find = config.settings, find_each(config.settings.flags)
    sources = {spec: find(spec) for trial in config.examples for spec in trial.trained_on + trial.held_out}
    for trial in config.examples:
        trial.prepare()
    with LocalPool(core_count(most=sum(map(len, sources.values()))), settings.pool.limits) as pool:
        corpus = {
            spec: with_invocations(load_usable(found, pool), settings.invocations) for spec, found in sources.items()
        }
        programs = programs_of(corpus, list(corpus))
        for reward in {trial.reward for trial in config.examples} - {rewards.INSTRUCTIONS}:
            outcomes = pool.run([Job(first_cost, program, Setup(reward=reward)) for program in programs])
            if outcomes and all(outcome.error for outcome in outcomes):
                raise InputError(f"{programs[0].name}: {outcomes[0].error}; choose another reward or program")
    for trial in config.examples:
        trained = {program.digest for program in programs_of(corpus, trial.trained_on)}
        if seen := [p for p in programs_of(corpus, trial.held_out) if p.digest in trained]:
            logger.warning("%s is both trained on and held out, so the held-out score is too good", seen[0].name)
            break
    return corpus


def _tune(config: SweepConfig, name: str, pool: Pool, corpus: Corpus, recorder: Any, resume: bool) -> list[Any]:
    import ray
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search import BasicVariantGenerator, ConcurrencyLimiter, Repeater

    from passlab.experiments.trainable import OBJECTIVE, Trial

    settings, options = config.settings, config.settings.tune
    space, samples = spaces.to_tune(config.space), options.samples
    cpus = ray.cluster_resources()["CPU"]
    concurrent = options.concurrent or int(cpus)
    agents = [registry.find(t.agent_of(stage).name) for t in config.examples for stage in range(len(t.stages))]
    shared = {
        "cpu": cpus,
        "gpu": ray.cluster_resources().get("GPU", 0) * any(agent.uses_gpu for agent in agents),
    }
    search: Any
    if options.search == "optuna":
        import optuna
        from ray.tune.search.optuna import OptunaSearch

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        search = ConcurrencyLimiter(OptunaSearch(seed=0), concurrent)
        if settings.seeds:
            search, samples = Repeater(search, len(settings.seeds)), samples * len(settings.seeds)
    else:
        search = BasicVariantGenerator(max_concurrent=concurrent, constant_grid_search=True, random_state=0)
        space |= {"seed": tune.grid_search(list(settings.seeds))} if settings.seeds else {}
    asha = ASHAScheduler("iteration", max_t=2**31, grace_period=options.grace, reduction_factor=options.reduction)
    analysis = tune.run(
        tune.with_parameters(Trial, pool=pool, corpus=corpus, settings=settings),
        name=name,
        storage_path=str(sweeps_folder()),
        config=space,
        num_samples=samples,
        metric=OBJECTIVE,
        mode="max",
        search_alg=search,
        scheduler=asha if options.scheduler == "asha" else None,
        resources_per_trial={name: min(1.0, int(100 * count / concurrent) / 100) for name, count in shared.items()},
        checkpoint_config=tune.CheckpointConfig(num_to_keep=2, checkpoint_frequency=1, checkpoint_at_end=True),
        callbacks=[recorder],
        trial_dirname_creator=lambda trial: trial.trial_id,
        reuse_actors=True,
        raise_on_failed_trial=False,
        resume="AUTO+ERRORED" if resume else None,
        verbose=0,
    )
    return list(analysis.trials)


def _claim(folder: Path, config: SweepConfig, corpus: Corpus, resume: bool) -> str:
    """The key of the sweep's parent run. A resumed sweep must be the one that was started."""
    path = folder / _RECORD
    digest = corpus_hash(programs_of(corpus, list(corpus)))
    record = {"format": _FORMAT, "key": secrets.token_hex(16), "config": config.dump(), "corpus": digest}
    if not resume:
        path.write_text(json.dumps(record, indent=1))
    stored = json.loads(path.read_text())
    for part in ("config", "corpus"):
        if _without_pool(stored[part]) != _without_pool(record[part]):
            raise InputError(f"sweep '{folder.name}' was started with another {part}: see {path}, or drop --resume")
    return str(stored["key"])


def _without_pool(value: Any) -> Any:
    return {key: item for key, item in value.items() if key != "pool"} if isinstance(value, dict) else value


def choose_name(stem: str, name: str | None, resume: bool) -> str:
    """Without a name, a new sweep is named by its config and the time, and the latest such one is resumed."""
    if name is None:
        stem = re.sub(r"[^\w.-]+", "-", stem).strip(".-")[:60] or "sweep"
        if not resume:
            return f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        earlier = sweeps_folder().glob(f"{stem}-????????-??????-????/{_RECORD}")
        name = max((path.parent.name for path in earlier), default=stem)
    if not re.fullmatch(r"\w[\w .-]{0,99}", name):
        raise InputError(f"--name '{name}': use at most 100 letters, digits, spaces, dots and dashes")
    if (sweeps_folder() / name / _RECORD).exists() != resume:
        problem = "there is no sweep '{}' to resume" if resume else "there is already a sweep '{}': add --resume"
        raise InputError(f"{problem.format(name)}, or give another --name")
    return name


def run_sweep(
    config: SweepConfig,
    name: str,
    resume: bool = False,
    notify: Callable[[TrialSummary], None] = lambda _: None,
) -> Sweep:
    """`notify` is called whenever a trial starts, reports or ends. Ctrl-C gives a sweep that is not complete."""
    corpus = load_corpus(config)
    folder = sweeps_folder() / name
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"sweep '{name}' is still running in another process") from None
    os.environ.update(_TUNE_SETTINGS)
    with lock, warnings.catch_warnings(action="ignore"):
        key = _claim(folder, config, corpus, resume)
        with ray_session(meanwhile=connect):
            from passlab.cluster.ray_pool import ray_pool
            from passlab.experiments.recording import Recorder

            kinds = sorted({trial.sandbox for trial in config.examples})
            with ray_pool(config.settings.pool.sandboxes, config.settings.pool.limits, kinds) as pool:
                parent = Run.open(connect(), key, name)
                recorder, trials = Recorder(parent, config, corpus, notify), []
                try:
                    parent.describe(config.dump(), {"corpus": corpus_hash(programs_of(corpus, list(corpus)))})
                    trials = _tune(config, name, pool, corpus, recorder, resume)
                except KeyboardInterrupt:
                    pass
                finally:
                    recorder.finish(trials)
    return Sweep(name, parent.id, list(recorder.summaries.values()), bool(trials))
