"""Runs an RLlib algorithm in this process, on environments that sample from passlab's pool."""

import logging
import tempfile
import warnings
from typing import Any, ClassVar

import numpy as np
import ray
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils import metrics as keys

from passlab.agents.agent import Arrays
from passlab.agents.tensors import load_moments, moments_of
from passlab.envs.pooled import PooledVectorEnv
from passlab.errors import PasslabError

_METRICS = {"steps": keys.NUM_ENV_STEPS_SAMPLED, "return": keys.EPISODE_RETURN_MEAN, "length": keys.EPISODE_LEN_MEAN}
_LIFETIME_STEPS = (keys.ENV_RUNNER_RESULTS, keys.NUM_ENV_STEPS_SAMPLED_LIFETIME)
_STEPS = "steps"


class _LentEnvironments:
    """RLlib builds its environment from a pickled config, but these environments and their pool already exist."""

    waiting: ClassVar[dict[int, PooledVectorEnv]] = {}

    def __new__(cls, context: dict[str, Any]) -> Any:
        return cls.waiting.pop(context["key"])


class _WithoutLogFolder:
    def _setup_logdir(self) -> None:
        """An algorithm logs nothing here, and would otherwise leave an empty folder in ~/ray_results."""
        self._logdir = tempfile.gettempdir()


def in_this_process(config: Any, env_count: int) -> Any:
    """Changes an algorithm's config so that it starts no actors: the cores belong to the sandboxes."""
    for name in ("ray.rllib", "ray._common.deprecation"):
        logging.getLogger(name).setLevel(logging.ERROR)
    return (
        config.env_runners(
            num_env_runners=0,
            num_envs_per_env_runner=env_count,
            gym_env_vectorize_mode="vector_entry_point",
            sample_timeout_s=None,
        )
        .learners(num_learners=0, num_gpus_per_learner=int(torch.cuda.is_available()))
        .reporting(metrics_num_episodes_for_smoothing=env_count)
        .debugging(log_level="ERROR", log_sys_usage=False)
    )


class Trainer:
    def __init__(self, config: Any, envs: PooledVectorEnv, seed: int) -> None:
        """`config` is RLlib's, and has been through `in_this_process`."""
        if not ray.is_initialized():
            raise PasslabError("RLlib needs Ray: train inside passlab.cluster.local.ray_session()")
        _LentEnvironments.waiting[id(envs)] = envs
        config.environment(_LentEnvironments, env_config={"key": id(envs)}, disable_env_checking=True)
        config.debugging(seed=seed)
        algorithm_class = type(config.algo_class.__name__, (_WithoutLogFolder, config.algo_class), {})
        with warnings.catch_warnings(action="ignore"):
            self._algorithm = algorithm_class(config)
        self._learner = self._algorithm.learner_group._learner

    @property
    def module(self) -> Any:
        """The RLModule that learns. After changing its weights, call `share_weights`."""
        return self._learner.module[DEFAULT_MODULE_ID].unwrapped()

    def share_weights(self) -> None:
        """Gives the learner's weights to the module that samples."""
        algorithm = self._algorithm
        algorithm.env_runner_group.sync_weights(
            from_worker_or_learner_group=algorithm.learner_group, inference_only=True
        )

    def set_learning_rate(self, learning_rate: float) -> None:
        for group in self._learner.get_optimizer().param_groups:
            group["lr"] = learning_rate

    def step(self) -> dict[str, float]:
        """One iteration of training. A metric is left out until it has a value."""
        sampled = self._algorithm.train().get(keys.ENV_RUNNER_RESULTS, {})
        values = {name: float(sampled.get(key, np.nan)) for name, key in _METRICS.items()}
        return {name: value for name, value in values.items() if np.isfinite(value)}

    def _optimisers(self) -> dict[str, torch.optim.Optimizer]:
        """Each by the prefix of its arrays. An algorithm's only optimiser has none."""
        named = self._learner.get_optimizers_for_module(DEFAULT_MODULE_ID)
        return {f"{name}/" if len(named) > 1 else "": optimiser for name, optimiser in named}

    def _outside_parameters(self) -> dict[str, torch.Tensor]:
        """What is learnt outside the module, such as SAC's temperature."""
        inside = set(self.module.parameters())
        return {
            f"{prefix}parameter{number}": parameter
            for prefix, optimiser in self._optimisers().items()
            for number, parameter in enumerate(optimiser.param_groups[0]["params"])
            if parameter not in inside
        }

    def state(self) -> Arrays:
        """The optimisers, and the count of steps that schedules follow. A replay buffer is too large to keep."""
        state = {name: tensor.detach().cpu().numpy().copy() for name, tensor in self._outside_parameters().items()}
        for prefix, optimiser in self._optimisers().items():
            state |= {prefix + name: array for name, array in moments_of(optimiser).items()}
        return state | {_STEPS: np.array(int(self._algorithm.metrics.peek(_LIFETIME_STEPS, default=0)))}

    def load_state(self, state: Arrays) -> None:
        for prefix, optimiser in self._optimisers().items():
            load_moments(optimiser, {name.removeprefix(prefix): array for name, array in state.items()})
        for name, parameter in self._outside_parameters().items():
            if name in state:
                parameter.data.copy_(torch.tensor(state[name]))
        if steps := int(state.get(_STEPS, 0)):
            runner = self._algorithm.env_runner
            key = keys.NUM_ENV_STEPS_SAMPLED_LIFETIME
            runner.metrics.log_value(key, steps, reduce="lifetime_sum", with_throughput=True)
            self._algorithm.metrics.aggregate([runner.metrics.reduce()], key=keys.ENV_RUNNER_RESULTS)
            runner.set_state({key: steps})

    def close(self) -> None:
        self._algorithm.stop()
