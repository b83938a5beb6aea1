"""Has Tune run the trials of one sweep, or of one step of a pipeline.

Tune's own snapshots are not used to resume: they lag behind, and a kill can tear them. Each attempt asks for the same
trials again, and each trial goes on from its own checkpoint or reports that it is done.
"""

import os
from collections.abc import Callable
from typing import Any

import ray
from ray import tune
from ray.tune.search import BasicVariantGenerator, ConcurrencyLimiter, Repeater
from ray.tune.search.repeater import TRIAL_INDEX

from passlab.agents import registry
from passlab.cluster.sweep_folder import SweepFolder
from passlab.experiments.configs import spaces
from passlab.experiments.configs.sweep import SweepConfig, SweepSettings
from passlab.experiments.sweeps.names import TrialKeys
from passlab.experiments.sweeps.schedulers import scheduler_for
from passlab.experiments.trials.trainable import OBJECTIVE, Trial, TrialContext, trial_config

_TUNE_VARIABLES = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # MLflow has it all
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's handler would make an interrupted sweep look finished
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}
_TRIAL_BYTES = 1 << 30
_RESTARTS = 30
_TRIALS_WITHOUT_CORES = 4  # on a cluster that has yet to scale up from nothing


def suggestions_file(step: int) -> str:
    """The file of the configs that Optuna has suggested, since it would not suggest the same ones again."""
    return f"suggestions-{step}.json"


def _value_at(config: Any, dotted_key: str) -> Any:
    for part in dotted_key.split("."):
        config = config[int(part) if isinstance(config, list) else part]
    return config


def _optuna(config: SweepConfig, suggested: list[dict[str, Any]], concurrent: int) -> Any:
    """A search that first repeats what an earlier attempt was suggested."""
    import optuna
    from ray.tune.search.optuna import OptunaSearch

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    keys = [key for key, *_ in spaces.find(config.space)]
    first_seeds = [trial for trial in suggested if not trial.get(TRIAL_INDEX)]
    points = [{key.replace(".", "/"): _value_at(trial, key) for key in keys} for trial in first_seeds]
    search = ConcurrencyLimiter(OptunaSearch(points_to_evaluate=points, seed=len(points)), concurrent)
    return Repeater(search, len(config.settings.seeds)) if config.settings.seeds else search


def _trial_resources(config: SweepConfig, concurrent: int) -> tune.PlacementGroupFactory:
    """A trial mostly waits for the pool, which holds the CPUs, so it is placed by its memory and any GPU."""
    cluster = ray.cluster_resources()
    names = {trial.agent_of(stage).name for trial in config.examples for stage in range(len(trial.stages))}
    needs: dict[str, float] = {"memory": min(_TRIAL_BYTES, int(cluster["memory"] / concurrent))}
    if cluster.get("GPU") and any(registry.find(name).uses_gpu for name in names):
        hundredths = int(100 * cluster["GPU"] / concurrent)
        needs["GPU"] = min(max(hundredths, 1), 100) / 100
    return tune.PlacementGroupFactory([needs])


def _trial_namer(
    step: int, seeds: tuple[int, ...], sweep_folder: SweepFolder, suggested: list[Any] | None
) -> Callable[[Any], str]:
    """A function that gives each trial its key as Tune creates it, and stores what Optuna has `suggested`.

    Tune pickles it into the sweep's folder, so it must hold neither the config's flags nor the programs. It is a
    closure because Tune would copy an object for each trial.
    """
    keys = TrialKeys(step)
    settings = SweepSettings(seeds=seeds)
    key_by_id: dict[str, str] = {}

    def name(trial: Any) -> str:
        if trial.trial_id not in key_by_id:
            key_by_id[trial.trial_id] = keys.next(trial_config(trial.config, settings))
            if suggested is not None and len(key_by_id) > len(suggested):
                suggested.append(dict(trial.config))
                sweep_folder.write_json(suggestions_file(step), suggested)
        return key_by_id[trial.trial_id]

    return name


def run_step(step: int, context: TrialContext, location: str, callback: tune.Callback) -> None:
    """Returns when every trial has ended. `location` is the path or URI of the sweep's folder."""
    config = context.config
    seeds = config.settings.seeds
    options = config.settings.tune
    concurrent = options.concurrent or int(ray.cluster_resources().get("CPU", 0)) or _TRIALS_WITHOUT_CORES
    space = spaces.to_tune(config.space)
    samples = options.samples
    suggested = context.sweep_folder.read_json(suggestions_file(step)) or []
    if options.search == "optuna":
        search = _optuna(config, suggested, concurrent)
        samples *= max(len(seeds), 1)
    else:
        # PBT compares a whole population, so none of its trials waits for another to end.
        limit = 0 if options.scheduler == "pbt" else concurrent
        search = BasicVariantGenerator(max_concurrent=limit, constant_grid_search=True, random_state=0)
        if seeds:
            space["seed"] = tune.grid_search(list(seeds))

    namer = _trial_namer(step, seeds, context.sweep_folder, suggested if options.search == "optuna" else None)
    started = TrialKeys(step).with_checkpoints(context.sweep_folder)
    unset = _TUNE_VARIABLES.keys() - os.environ.keys()
    os.environ.update(_TUNE_VARIABLES)
    try:
        tune.run(
            tune.with_parameters(Trial, context=context),
            name="tune",
            storage_path=location,
            config=space,
            num_samples=samples,
            metric=OBJECTIVE,
            mode="max",
            search_alg=search,
            scheduler=scheduler_for(config, context.sweep_folder, started),
            resources_per_trial=_trial_resources(config, concurrent),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            callbacks=[callback],
            trial_name_creator=namer,
            trial_dirname_creator=lambda trial: trial.trial_id,
            reuse_actors=True,
            max_failures=_RESTARTS,
            raise_on_failed_trial=False,
            verbose=0,
            progress_reporter=tune.CLIReporter(),  # the one for notebooks shows a table even then
        )
    finally:
        for name in unset:  # the caller may go on to use Tune itself
            del os.environ[name]
