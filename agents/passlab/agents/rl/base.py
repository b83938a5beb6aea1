"""What the agents that train on RLlib share: their common options, their environments and their checkpoints."""

import time
from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field, PositiveInt, model_validator

from passlab.agents.agent import Agent, Arrays
from passlab.compilers import observations
from passlab.compilers.episodes import Rules
from passlab.compilers.lazy_programs import hash_of
from passlab.compilers.passes import REDUCING_PASSES
from passlab.errors import InputError
from passlab.measure.replay import Proposal
from passlab.plugins import MODULES
from passlab.programs.program import Program
from passlab.sandbox.metered_pool import MeteredPool
from passlab.settings import added_option
from passlab.system.clock import starting_up

if TYPE_CHECKING:
    from torch import nn

    from passlab.agents.rl.graph_store import GraphStore
    from passlab.agents.rl.trainer import Trainer
    from passlab.envs.pooled import Info, PooledVectorEnv

_SOLVED_TOGETHER = 64
_ITERATION = "iteration"


class RlConfig(Rules):
    """The rules are for phase ordering, and a synthesis task has its own."""

    family = "rl"

    actions: tuple[str, ...] = REDUCING_PASSES
    observation: str = "autophase_norm"
    max_steps: int = Field(60, ge=1)
    history: bool = True
    mask: bool = True
    cautious_steps: int = Field(40, ge=0)
    log_reward: bool = True
    module: Annotated[str, AfterValidator(MODULES.check)] | None = added_option(None)
    """Your own torch module, as `my_file.py:Class`. It turns observations into features for the hidden layers."""
    hidden: tuple[PositiveInt, ...] = (128, 128)
    """The widths of the hidden layers."""
    envs: PositiveInt = 64
    """Environments that step in one request to the pool."""
    batch: PositiveInt = 2048
    """Steps sampled in each iteration."""
    gamma: float = Field(0.9, gt=0, le=1)
    """The discount on later rewards."""

    @model_validator(mode="after")
    def _check_for_network(self) -> Self:
        if self.module and self.observes_graph:
            self.require_offered()
        else:
            self.require_vector(", or graph with your own `module`")
        if self.top_k != 1:
            raise ValueError("top_k must be 1: this agent chooses one pass at a time")
        return self

    @property
    def observes_graph(self) -> bool:
        return self.observation == observations.GRAPH

    def check_resources(self) -> None:
        if self.module:
            from passlab.agents.rl.user_module import build_checked

            build_checked(self.module, None if self.observes_graph else self.observation_size)


class RlAgent[C: RlConfig](Agent[C]):
    """A subclass says how to build its policy, how RLlib is to train that, and how the policy plays."""

    learns = True
    uses_gpu = True

    def __init__(self, config: C, pool: MeteredPool, seed: int) -> None:
        super().__init__(config, pool, seed)
        self._trainer: Trainer | None = None
        self._subject: Hashable = None
        """What the trainer's environments hold: the programs' digests, or a synthesis task."""
        self._iteration = 0
        self._weights: Arrays = {}
        self._trainer_state: Arrays = {}
        """This and the weights are only kept here while there is no trainer."""

    @abstractmethod
    def _new_policy(self, envs: PooledVectorEnv) -> nn.Module:
        """The torch module whose parameters are the agent's weights."""

    @abstractmethod
    def _algorithm_config(self, envs: PooledVectorEnv) -> Any:
        """RLlib's config, after `trainer.in_this_process`."""

    @abstractmethod
    def _policy_of(self, trainer: Trainer) -> nn.Module:
        """The trainer's counterpart of `_new_policy`."""

    @abstractmethod
    def _play_greedily(self, policy: Any, envs: PooledVectorEnv) -> list[Info]:
        """One episode in each environment, and each one's last info. An episode that cannot start has an `error`."""

    def _before_iteration(self, trainer: Trainer) -> None:
        """Lets a subclass follow a schedule."""

    @cached_property
    def _graph_store(self) -> GraphStore | None:
        from passlab.agents.rl.graph_store import GraphStore

        return GraphStore(self.pool) if self.config.observes_graph else None

    def _policy_for(self, envs: PooledVectorEnv) -> Any:
        """A policy that fits the environments, with the weights that the agent has so far."""
        import torch

        from passlab.agents.tensors import load_module

        torch.set_num_threads(1)  # The cores belong to the sandboxes.
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.seed)
            policy = self._new_policy(envs)
        if weights := self._policy_weights():
            shapes = {name: tensor.shape for name, tensor in policy.state_dict().items()}
            if shapes == {name: array.shape for name, array in weights.items()}:
                load_module(policy, weights)
            elif self.config.module:
                raise InputError(f"the weights do not fit {self.config.module}: restore its layers, or train again")
            else:
                raise InputError("the agent was trained on another kind of task: give this stage an agent of its own")
        return policy.eval()

    def _start_trainer(self, envs: PooledVectorEnv) -> Trainer:
        from passlab.agents.rl.trainer import Trainer

        policy = self._policy_for(envs)
        self.close()
        seed = int(np.random.default_rng((self.seed, self._iteration)).integers(2**30))
        trainer = Trainer(self._algorithm_config(envs), envs, seed)
        self._policy_of(trainer).load_state_dict(policy.state_dict())
        trainer.share_weights()
        trainer.load_state(self._trainer_state)
        return trainer

    def _iterate(self, subject: Hashable, make_envs: Callable[[], PooledVectorEnv]) -> Mapping[str, float]:
        """One iteration of training. Its metrics include the shares of its time in RLlib, the pool and LLVM."""
        if self._trainer is None or subject != self._subject:
            with starting_up():
                self._trainer = self._start_trainer(make_envs())
            self._subject = subject
        began = time.perf_counter()
        waited_before = self.pool.waited
        worked_before = self.pool.cpu_seconds
        self._before_iteration(self._trainer)
        metrics = self._trainer.step()
        self._iteration += 1
        seconds = time.perf_counter() - began
        waited = self.pool.waited - waited_before
        in_llvm = min(waited, (self.pool.cpu_seconds - worked_before) / self.pool.size)
        return metrics | {
            "time/rllib": (seconds - waited) / seconds,
            "time/pool": (waited - in_llvm) / seconds,
            "time/llvm": in_llvm / seconds,
            "steps_per_second": metrics.get("steps", 0) / seconds,
        }

    def _phase_ordering(self, programs_of_each: Sequence[Sequence[Program]]) -> PooledVectorEnv:
        from passlab.agents.rl.graph_store import NumberedGraphEnv
        from passlab.envs.phase_ordering import PhaseOrderingEnv
        from passlab.envs.pooled import PooledVectorEnv

        make = partial(NumberedGraphEnv, self._graph_store) if self._graph_store else PhaseOrderingEnv
        rules = self.config.model_dump(include=set(Rules.model_fields))
        return PooledVectorEnv([make(programs, pool=self.pool, **rules) for programs in programs_of_each])

    @classmethod
    def draws_programs(cls, config: Any) -> bool:
        return True

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        return self._iterate(hash_of(programs), partial(self._phase_ordering, [programs] * self.config.envs))

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        """One greedy rollout on each, cut at its best step."""
        proposals = []
        for start in range(0, len(programs), _SOLVED_TOGETHER):
            envs = self._phase_ordering([[program] for program in programs[start : start + _SOLVED_TOGETHER]])
            policy = self._policy_for(envs)
            began = time.process_time()
            infos = self._play_greedily(policy, envs)
            own_seconds = (time.process_time() - began) / envs.num_envs
            played: Any = envs.envs
            for env, info in zip(played, infos, strict=True):
                error = "" if "cost" in info else info["error"]
                proposals.append(Proposal(env.best_sequence, env.cpu_seconds + own_seconds, env.passes_run, error))
        return proposals

    def weights(self) -> Arrays:
        return self._policy_weights()

    def _policy_weights(self) -> Arrays:
        if self._trainer is None:
            return self._weights
        from passlab.agents.tensors import arrays_of

        return arrays_of(self._policy_of(self._trainer))

    def load_weights(self, weights: Arrays) -> None:
        self.close()
        self._weights = weights

    def training_state(self) -> Arrays:
        state = self._trainer.state() if self._trainer else self._trainer_state
        return state | {_ITERATION: np.array(self._iteration)}

    def load_training_state(self, state: Arrays) -> None:
        self._trainer_state = {name: array for name, array in state.items() if name != _ITERATION}
        self._iteration = int(state[_ITERATION])

    def close(self) -> None:
        if self._trainer:
            self._weights = self._policy_weights()
            self._trainer_state = self._trainer.state()
            self._trainer.close()
            self._trainer = None
