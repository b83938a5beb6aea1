"""Has Tune run one sweep's trials, or one step's of a pipeline.

Tune's own snapshots are not used to resume: they lag behind, and a kill can tear them. Each attempt asks for the same
trials again, and each trial goes on from its own checkpoint or reports that it is done.
"""

import os
from functools import reduce
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining
from ray.tune.search import BasicVariantGenerator, ConcurrencyLimiter, Repeater
from ray.tune.search.repeater import TRIAL_INDEX

from passlab.agents import registry
from passlab.experiments.configs import spaces
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.sweeps.names import Keys
from passlab.experiments.trials.trainable import OBJECTIVE, Trial, TrialContext, trial_config

_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # MLflow has it all
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # which would make an interrupted sweep look finished
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}
# A trial mostly waits for the pool, which holds the cores, so it is placed by its memory.
_TRIAL_BYTES = 1 << 30
_RESTARTS = 30
_TRIALS_WITHOUT_CORES = 4  # on a cluster that has yet to scale up from nothing


def suggestions_file(step: int) -> str:
    """Holds the configs that Optuna has suggested, which it could not be counted on to suggest again."""
    return f"suggestions-{step}.json"


def _optuna(config: SweepConfig, suggested: list[dict[str, Any]], concurrent: int) -> Any:
    import optuna
    from ray.tune.search.optuna import OptunaSearch

    optuna.logging.set_verbosity(optuna.logging.WARNING)

    def child(node: Any, key: str) -> Any:
        return node[int(key) if isinstance(node, list) else key]

    paths = [key.split(".") for key, *_ in spaces.find(config.space)]
    points = [
        {"/".join(path): reduce(child, path, each) for path in paths} for each in suggested if not each.get(TRIAL_INDEX)
    ]
    search = ConcurrencyLimiter(OptunaSearch(points_to_evaluate=points, seed=len(points)), concurrent)
    return Repeater(search, len(config.settings.seeds)) if config.settings.seeds else search


def _scheduler(config: SweepConfig) -> Any:
    options, adjustable = config.settings.tune, config.adjustable

    def within_spaces(changed: dict[str, Any]) -> dict[str, Any]:
        agent = changed["agent"]
        return changed | {"agent": agent | {k: spaces.clip(space, agent[k]) for k, space in adjustable.items()}}

    if options.scheduler == "pbt":
        mutations = {k: v.get(spaces.CHOICE) or spaces.to_tune(v) for k, v in adjustable.items()}
        return PopulationBasedTraining(
            "iteration",
            perturbation_interval=options.interval,
            hyperparam_mutations={"agent": mutations},
            custom_explore_fn=within_spaces,
            log_config=False,
        )
    if options.scheduler == "asha":
        return ASHAScheduler("iteration", max_t=2**31, grace_period=options.grace, reduction_factor=options.reduction)
    return None


def run_step(step: int, context: TrialContext, storage: str, callback: tune.Callback) -> None:
    os.environ.update(_SETTINGS)
    config, sweep_folder, keys = context.config, context.sweep_folder, Keys(step)
    settings, options, resources = config.settings, config.settings.tune, ray.cluster_resources()
    space, samples = spaces.to_tune(config.space), options.samples
    concurrent = options.concurrent or int(resources.get("CPU", 0)) or _TRIALS_WITHOUT_CORES
    suggested = sweep_folder.read_json(suggestions_file(step)) or []
    if options.search == "optuna":
        search, samples = _optuna(config, suggested, concurrent), samples * max(len(settings.seeds), 1)
    else:
        # PBT compares a whole population, so it has no trial wait for another to end.
        limit = 0 if options.scheduler == "pbt" else concurrent
        search = BasicVariantGenerator(max_concurrent=limit, constant_grid_search=True, random_state=0)
        space |= {"seed": tune.grid_search(list(settings.seeds))} if settings.seeds else {}
    names: dict[str, str] = {}

    def name(trial: Any) -> str:
        if trial.trial_id not in names:
            names[trial.trial_id] = keys.next(trial_config(trial.config, settings))
            if options.search == "optuna" and len(names) > len(suggested):
                suggested.append(dict(trial.config))
                sweep_folder.write_json(suggestions_file(step), suggested)
        return names[trial.trial_id]

    agents = [registry.find(t.agent_of(stage).name) for t in config.examples for stage in range(len(t.stages))]
    gpus = resources.get("GPU", 0) * any(agent.uses_gpu for agent in agents)
    memory = min(_TRIAL_BYTES, int(resources["memory"] / concurrent))
    needs = {"memory": memory, "GPU": min(1.0, max(0.01, int(100 * gpus / concurrent) / 100)) if gpus else 0}
    tune.run(
        tune.with_parameters(Trial, context=context),
        name="tune",
        storage_path=storage,
        config=space,
        num_samples=samples,
        metric=OBJECTIVE,
        mode="max",
        search_alg=search,
        scheduler=_scheduler(config),
        resources_per_trial=tune.PlacementGroupFactory([needs]),
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        callbacks=[callback],
        trial_name_creator=name,
        trial_dirname_creator=lambda trial: trial.trial_id,
        reuse_actors=True,
        max_failures=_RESTARTS,
        raise_on_failed_trial=False,
        verbose=0,
    )
