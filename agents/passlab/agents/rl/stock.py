"""The `rllib` agent: any of RLlib's online algorithms, as RLlib ships it."""

from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, Field, JsonValue, PositiveInt, model_validator

from passlab.agents.rl.base import RlAgent, RlConfig
from passlab.errors import unknown

if TYPE_CHECKING:
    from torch import nn

    from passlab.agents.rl.trainer import Trainer
    from passlab.envs.pooled import Info, PooledVectorEnv

ALGORITHMS = ("APPO", "DQN", "DreamerV3", "IMPALA", "PPO", "SAC")
"""Listed here, since Ray must not be imported while a config is read."""
OFFLINE_ALGORITHMS = ("BC", "CQL", "IQL", "MARWIL")


def _check_algorithm(name: str) -> str:
    if name.upper() in OFFLINE_ALGORITHMS:
        raise ValueError(f"{name} learns from recorded data, not from an environment: use {', '.join(ALGORITHMS)}")
    for algorithm in ALGORITHMS:
        if algorithm.lower() == name.lower():
            return algorithm
    raise unknown("algorithm", name, ALGORITHMS)


class StockConfig(RlConfig):
    algorithm: Annotated[str, AfterValidator(_check_algorithm)] = "PPO"
    hidden: tuple[PositiveInt, ...] = Field((128, 128), min_length=1)
    envs: PositiveInt = 16
    batch: PositiveInt = 1024
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Arguments for `training` in RLlib's config of the algorithm, such as `lr` or `n_step`."""

    @model_validator(mode="after")
    def _check_module(self) -> Self:
        if self.module and self.algorithm == "DreamerV3":
            raise ValueError("DreamerV3 must decode what it encodes, so it takes no `module`: use another algorithm")
        return self

    def check_resources(self) -> None:
        from passlab.agents.rl.stock_algorithms import check_options

        super().check_resources()
        check_options(self.algorithm, self.batch, self.envs, self.options)


class Stock(RlAgent[StockConfig]):
    """RLlib's networks see the mask as an input, but do not obey it in training. An answer obeys it."""

    Config = StockConfig
    adjustable = ("gamma", "batch")

    def _algorithm_config(self, envs: PooledVectorEnv) -> Any:
        from passlab.agents.rl.stock_algorithms import algorithm_config, with_network

        ours = self.config
        config = algorithm_config(ours.algorithm, ours.batch, envs.num_envs, {"gamma": ours.gamma} | ours.options)
        return with_network(config, ours.hidden, ours.module, self._graph_store)

    def _new_policy(self, envs: PooledVectorEnv) -> nn.Module:
        from passlab.agents.rl.stock_algorithms import build_module

        return build_module(self._algorithm_config(envs), envs)

    def _policy_of(self, trainer: Trainer) -> nn.Module:
        module: nn.Module = trainer.module
        return module

    def _play_greedily(self, policy: Any, envs: PooledVectorEnv) -> list[Info]:
        from passlab.agents.rl.stock_algorithms import play_greedily

        return play_greedily(self._algorithm_config(envs), policy, envs, self.seed)
