"""Configures RLlib's own algorithms and networks for the `rllib` agent, and plays their policies."""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.algorithms.dqn.dqn_catalog import DQNCatalog
from ray.rllib.algorithms.ppo.ppo_catalog import PPOCatalog
from ray.rllib.algorithms.registry import ALGORITHMS
from ray.rllib.algorithms.sac.sac_catalog import SACCatalog
from ray.rllib.core.columns import Columns
from ray.rllib.core.models.base import Encoder
from ray.rllib.core.models.configs import ModelConfig
from ray.rllib.core.models.torch.base import TorchModel
from ray.rllib.core.rl_module.apis import TargetNetworkAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from passlab.agents.rl.graph_store import GraphStore
from passlab.agents.rl.trainer import in_this_process
from passlab.agents.rl.user_module import UserModule
from passlab.envs.pooled import Info, PooledVectorEnv, complete
from passlab.errors import InputError, unknown

_CATALOGS = {"APPO": PPOCatalog, "DQN": DQNCatalog, "IMPALA": PPOCatalog, "PPO": PPOCatalog, "SAC": SACCatalog}


def _training_arguments(config: Any) -> list[str]:
    methods = [vars(each)["training"] for each in type(config).__mro__ if "training" in vars(each)]
    return [name for method in methods for name in inspect.getfullargspec(inspect.unwrap(method)).kwonlyargs]


def algorithm_config(algorithm: str, batch: int, env_count: int, options: Mapping[str, Any]) -> Any:
    """RLlib's default config, with iterations that sample `batch` steps. Raises InputError for a wrong option."""
    import_algorithm: Any = ALGORITHMS[algorithm]
    _, config = import_algorithm()
    in_this_process(config, env_count)
    if algorithm == "PPO":
        config.training(train_batch_size_per_learner=batch, minibatch_size=min(batch, config.minibatch_size))
    else:
        config.reporting(min_sample_timesteps_per_iteration=batch, min_time_s_per_iteration=0)
    if algorithm == "DreamerV3":
        # At RLlib's ratio, which is meant for a GPU, every step that is sampled costs seconds of learning.
        config.training(training_ratio=8)
    known = _training_arguments(config)
    for name in options.keys() - known:
        raise InputError(f"agent.options: {unknown(f'option of {algorithm}', name, known)}")
    return config.training(**options)


def check_options(algorithm: str, batch: int, env_count: int, options: Mapping[str, Any]) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            algorithm_config(algorithm, batch, env_count, options).validate()
    except InputError:
        raise
    except (ValueError, TypeError, AssertionError) as error:
        raise InputError(f"RLlib refuses the options of {algorithm}: {str(error).strip().splitlines()[0]}") from None


class _UserEncoder(TorchModel, Encoder):
    """The user's module, and then RLlib's hidden layers."""

    def __init__(self, config: _UserEncoderConfig) -> None:
        TorchModel.__init__(self, config)
        Encoder.__init__(self, config)
        self.user_module = UserModule(*config.module_arguments)
        self.hidden = config.hidden.build("torch")

    def _forward(self, input_dict: dict[str, Any], **kwargs: Any) -> Any:
        return self.hidden({Columns.OBS: self.user_module(input_dict[Columns.OBS])})


@dataclass
class _UserEncoderConfig(ModelConfig):
    module_arguments: tuple[Any, ...] = ()
    hidden: Any = None

    @property
    def output_dims(self) -> Any:
        return self.hidden.output_dims

    def build(self, framework: str) -> _UserEncoder:
        return _UserEncoder(self)


def _catalog_with(catalog: Any, module: str, store: GraphStore | None) -> Any:
    """A catalog is what builds an RLlib network's parts. This one builds each encoder around the user's module."""

    def get_encoder_config(observation_space: spaces.Box, **arguments: Any) -> _UserEncoderConfig:
        module_arguments = module, observation_space.shape[0], store
        features = spaces.Box(-np.inf, np.inf, (UserModule(*module_arguments).width,))
        hidden = catalog._get_encoder_config(features, **arguments)
        return _UserEncoderConfig(module_arguments=module_arguments, hidden=hidden)

    return type(catalog.__name__, (catalog,), {"_get_encoder_config": staticmethod(get_encoder_config)})


def with_network(config: Any, hidden: tuple[int, ...], module: str | None, store: GraphStore | None) -> Any:
    """DreamerV3 keeps its own networks, whose size is its option `model_size`."""
    if catalog := _CATALOGS.get(config.algo_class.__name__):
        config.rl_module(model_config={"fcnet_hiddens": list(hidden)})
        if module:
            config.rl_module(rl_module_spec=RLModuleSpec(catalog_class=_catalog_with(catalog, module, store)))
    return config


def build_module(config: Any, envs: PooledVectorEnv) -> torch.nn.Module:
    """The whole RLModule, as the learner has it. This needs no Ray."""
    with warnings.catch_warnings(action="ignore"):
        spec = config.get_rl_module_spec(inference_only=False)
        spec.observation_space = envs.single_observation_space
        spec.action_space = envs.single_action_space
        module: torch.nn.Module = spec.build()
    if isinstance(module, TargetNetworkAPI):
        module.make_target_networks()
    return module


def _greedy_outputs(module: Any, batch: dict[str, Any], allowed: torch.Tensor) -> dict[str, Any]:
    """DreamerV3 gives no scores, so its own choice stands."""
    outputs: dict[str, Any] = module.forward_inference(batch)
    scores = outputs.get(Columns.ACTION_DIST_INPUTS)
    if scores is None and hasattr(module, "compute_q_values"):
        scores = module.compute_q_values(batch)["qf_preds"]
    if scores is None:
        return outputs
    return {Columns.ACTIONS: scores.masked_fill(~allowed, -torch.inf).argmax(-1)}


@torch.no_grad()
def play_greedily(config: Any, module: Any, envs: PooledVectorEnv, seed: int) -> list[Info]:
    """One episode in each environment, and each one's last info. RLlib's connectors carry any recurrent state."""
    members: Any = envs.envs
    to_module = config.build_env_to_module_connector(env=envs, spaces=None, device=torch.device("cpu"))
    to_env = config.build_module_to_env_connector(env=envs)
    started = envs.complete([env.trying_reset() for env in members])
    infos = [info for _, info in started]
    playing = {}
    for index, (observation, _) in enumerate(started):
        if observation is not None:
            playing[index] = SingleAgentEpisode(observations=[observation], action_space=envs.single_action_space)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        while playing:
            context = {"rl_module": module, "episodes": list(playing.values()), "explore": False, "shared_data": {}}
            allowed = torch.from_numpy(np.stack([members[index].action_masks() for index in playing]))
            outputs = to_env(batch=_greedy_outputs(module, to_module(batch={}, **context), allowed), **context)
            actions = outputs.pop(Columns.ACTIONS)
            outputs.pop(Columns.ACTIONS_FOR_ENV, None)
            works = [members[index].stepping(action) for index, action in zip(playing, actions, strict=True)]
            steps = complete(members[0].pool, works, [members[index].lane for index in playing])
            for row, (index, step) in enumerate(zip(list(playing), steps, strict=True)):
                observation, reward, terminated, truncated, infos[index] = step
                extra = {name: column[row] for name, column in outputs.items()}
                playing[index].add_env_step(observation, actions[row], reward, extra_model_outputs=extra)
                if terminated or truncated:
                    del playing[index]
    return infos
