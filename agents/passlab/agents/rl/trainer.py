"""An RLlib algorithm that samples from passlab's pool through a VectorEnv."""

import logging
import tempfile
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import ray
import torch
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from passlab.agents.agent import Arrays
from passlab.agents.rl.module import PolicyModule
from passlab.agents.rl.network import Network
from passlab.agents.tensors import load_moments, moments_of
from passlab.envs.pooled import PooledVectorEnv
from passlab.errors import PasslabError

_SEQUENCE_LENGTH = 32


class _Lent:
    """RLlib builds its environment from a pickled config, but these environments and their pool already exist."""

    envs: ClassVar[dict[int, PooledVectorEnv]] = {}

    def __new__(cls, context: dict[str, Any]) -> Any:
        return cls.envs.pop(context["key"])


class _Algorithm(PPO):
    def _setup_logdir(self) -> None:
        """It logs nothing, and would otherwise leave an empty folder in ~/ray_results."""
        self._logdir = tempfile.gettempdir()  # type: ignore[assignment]


class Trainer:
    """All three algorithms sample, update and synchronise as PPO does. `specialise` gives each its own part."""

    def __init__(
        self,
        envs: PooledVectorEnv,
        network: dict[str, Any],
        floor: float,
        seed: int,
        specialise: Callable[[PPOConfig], object],
    ) -> None:
        if not ray.is_initialized():
            raise PasslabError("RLlib needs Ray: train inside passlab.cluster.local.ray_session()")
        _Lent.envs[id(envs)] = envs
        logging.getLogger("ray.rllib").setLevel(logging.ERROR)
        model = {"network": network, "floor": floor, "max_seq_len": _SEQUENCE_LENGTH}
        config = (
            PPOConfig()
            .environment(_Lent, env_config={"key": id(envs)}, disable_env_checking=True)
            .env_runners(
                num_env_runners=0,
                num_envs_per_env_runner=envs.num_envs,
                gym_env_vectorize_mode="vector_entry_point",
                sample_timeout_s=None,
            )
            .learners(num_learners=0, num_gpus_per_learner=int(torch.cuda.is_available()))
            .rl_module(rl_module_spec=RLModuleSpec(PolicyModule, model_config=model))
            .training(use_kl_loss=False, grad_clip=1.0)
            .reporting(metrics_num_episodes_for_smoothing=envs.num_envs)
            .debugging(seed=seed, log_sys_usage=False)
        )
        specialise(config)
        with warnings.catch_warnings(action="ignore"):
            algorithm: Any = _Algorithm(config)
        self._algorithm, self._learner = algorithm, algorithm.learner_group._learner

    @property
    def network(self) -> Network:
        """The copy that samples, which is on the CPU."""
        network: Network = self._algorithm.get_module().network
        return network

    def step(self, learning_rate: float) -> dict[str, float]:
        for group in self._learner.get_optimizer().param_groups:
            group["lr"] = learning_rate
        sampled = self._algorithm.train()["env_runners"]
        names = {
            "steps": "num_env_steps_sampled",
            "return": "episode_return_mean",
            "length": "episode_len_mean",
        }
        return {ours: float(sampled[key]) for ours, key in names.items() if np.isfinite(sampled.get(key, np.nan))}

    def optimiser_state(self) -> Arrays:
        return moments_of(self._learner.get_optimizer())

    def load(self, network: Network, optimiser_state: Arrays) -> None:
        for copy in (self._learner.module[DEFAULT_MODULE_ID].unwrapped().network, self.network):
            copy.load_state_dict(network.state_dict())
        load_moments(self._learner.get_optimizer(), optimiser_state)

    def close(self) -> None:
        self._algorithm.stop()
