"""Tune's ASHA and PBT, made to go on with their comparisons when a sweep is resumed.

They keep no files of their own. What they knew is rebuilt from the trials' checkpoints, which a kill cannot tear.
"""

from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining

from passlab.cluster.sweep_folder import SweepFolder
from passlab.errors import PasslabError
from passlab.experiments.configs import spaces
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.trials import checkpoints
from passlab.experiments.trials.summaries import objective
from passlab.experiments.trials.trainable import OBJECTIVE, trial_config

_TIME = "iteration"


class PastTrial(NamedTuple):
    """A trial that an earlier attempt at the sweep has started."""

    key: str
    config: dict[str, Any]
    """With the changes that PBT has made."""
    results: list[dict[str, float]]
    """What it reported to Tune at each evaluation."""


def _read_past(config: SweepConfig, sweep_folder: SweepFolder, keys: Iterable[str]) -> Iterator[PastTrial]:
    for key in keys:
        try:
            with checkpoints.opened(sweep_folder, key) as checkpoint:
                if not checkpoint:
                    continue
                record = checkpoint[0]
        except PasslabError:  # the trial itself will fail with this error, and the others can go on
            continue
        trial = trial_config(record.config, config.settings)
        scores = [(step, objective(trial, config.settings.tune.metric, metrics)) for step, metrics in record.history]
        results = [{_TIME: step, OBJECTIVE: score} for step, score in scores if score > float("-inf")]
        yield PastTrial(key, record.config, results)


def _by_key(trial: Any) -> Any:
    """A stand-in for a trial that has its key as its id. Tune's own ids change with each attempt."""
    return SimpleNamespace(trial_id=str(trial))


class ResumingAsha(ASHAScheduler):
    def __init__(self, config: SweepConfig, past: Iterable[PastTrial]) -> None:
        options = config.settings.tune
        super().__init__(_TIME, OBJECTIVE, "max", 2**31, options.grace, options.reduction)
        no_controller: Any = None
        for trial in past:
            self.on_trial_add(no_controller, trial.key)
            for result in trial.results:
                self.on_trial_result(no_controller, trial.key, result)

    def set_search_properties(self, metric: str | None, mode: str | None, **spec: Any) -> bool:
        return True  # it has had them from the start, for the replay

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        super().on_trial_add(tune_controller, _by_key(trial))

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return super().on_trial_result(tune_controller, _by_key(trial), result)

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        super().on_trial_complete(tune_controller, _by_key(trial), result)

    def on_trial_remove(self, tune_controller: Any, trial: Any) -> None:
        super().on_trial_remove(tune_controller, _by_key(trial))


class ResumingPbt(PopulationBasedTraining):
    def __init__(self, config: SweepConfig, past: Iterable[PastTrial]) -> None:
        self._spaces = config.adjustable
        self._past = {trial.key: trial for trial in past}
        mutations = {name: space.get(spaces.CHOICE) or spaces.to_tune(space) for name, space in self._spaces.items()}
        super().__init__(
            _TIME,
            perturbation_interval=config.settings.tune.interval,
            hyperparam_mutations={"agent": mutations},
            custom_explore_fn=self._keep_within_spaces,
            log_config=False,
        )

    def _keep_within_spaces(self, changed: dict[str, Any]) -> dict[str, Any]:
        agent = changed["agent"]
        return changed | {"agent": agent | {name: spaces.clip(s, agent[name]) for name, s in self._spaces.items()}}

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        super().on_trial_add(tune_controller, trial)
        state = self._trial_state[trial]
        for result in self._past[str(trial)].results if str(trial) in self._past else ():
            if result[_TIME] - state.last_perturbation_time >= self._perturbation_interval:
                state.last_perturbation_time = state.last_train_time = int(result[_TIME])
                state.last_score = result[OBJECTIVE]

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        # Others must copy the values that this trial has now. Its run has been opened with its first values by now.
        if past := self._past.pop(str(trial), None):
            trial.set_config(past.config)
        return super().on_trial_result(tune_controller, trial, result)


def scheduler_for(config: SweepConfig, sweep_folder: SweepFolder, started: Iterable[str]) -> Any:
    """The config's scheduler, which knows the trials with the keys in `started`. None is Tune's plain queue."""
    scheduler = {"asha": ResumingAsha, "pbt": ResumingPbt}.get(config.settings.tune.scheduler)
    return scheduler and scheduler(config, _read_past(config, sweep_folder, started))
