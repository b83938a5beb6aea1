"""What PPO, REINFORCE and actor-critic share: their options, their environments and their checkpoints."""

import time
from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from passlab.agents.agent import Agent, Arrays
from passlab.agents.synthesizer import Synthesizer
from passlab.compilers.episodes import Rules
from passlab.compilers.passes import REDUCING_PASSES
from passlab.errors import InputError
from passlab.measure.replay import Proposal
from passlab.programs.program import Program
from passlab.sandbox.metered_pool import MeteredPool
from passlab.system.clock import starting_up

if TYPE_CHECKING:
    from passlab.agents.rl.network import Network
    from passlab.agents.rl.trainer import Trainer
    from passlab.envs.pooled import PooledVectorEnv
    from passlab.envs.synthesis.assessment import Assessment
    from passlab.envs.synthesis.base import Memory
    from passlab.envs.synthesis.tasks import SynthesisTask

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
    hidden: tuple[PositiveInt, ...] = (128, 128)
    lstm: int = Field(0, ge=0)
    """The width of an LSTM after the hidden layers; none if 0."""
    envs: PositiveInt = 64
    """Environments that step in one request to the pool."""
    batch: PositiveInt = 2048
    """Steps sampled in each iteration."""
    learning_rate: float = Field(1e-3, gt=0)
    decay: float = Field(1.0, gt=0, le=1)
    """What each iteration multiplies the learning rate by."""
    gamma: float = Field(0.9, gt=0, le=1)
    entropy: float = Field(0.01, ge=0)
    """The weight of the bonus for an uncertain policy."""
    floor: float = Field(0.0, ge=0, lt=1)
    """The chance, while training, of an action drawn evenly from those allowed."""

    @model_validator(mode="after")
    def _check_for_network(self) -> Self:
        self.require_vector()
        if self.top_k != 1:
            raise ValueError("top_k must be 1: this agent chooses one pass at a time")
        return self


C = TypeVar("C", bound=RlConfig)


class RlAgent(Agent[C], Synthesizer):
    """It trains on programs like any agent, or on a synthesis task."""

    learns = True
    uses_gpu = True
    adjustable = ("learning_rate", "gamma", "entropy", "floor", "batch", "gae_lambda", "value_weight", "clip")

    def __init__(self, config: C, pool: MeteredPool, seed: int) -> None:
        super().__init__(config, pool, seed)
        self._trainer: Trainer | None = None
        self._subject: Hashable = None
        self._optimiser_state: Arrays = {}
        self._stored: Arrays = {}
        self._iteration = 0

    @abstractmethod
    def specialise(self, config: Any) -> None:
        """Makes RLlib's config this algorithm's."""

    def _shape(self, envs: "PooledVectorEnv", masked: bool) -> dict[str, Any]:
        spaces: tuple[Any, Any] = envs.single_observation_space, envs.single_action_space
        sizes = {"inputs": spaces[0].shape[0], "actions": int(spaces[1].n)}
        return sizes | {"hidden": self.config.hidden, "lstm": self.config.lstm, "masked": masked}

    def _network_for(self, envs: "PooledVectorEnv", masked: bool) -> "Network":
        """A network that fits the environments, with the weights that the agent has so far."""
        import torch

        from passlab.agents.rl.network import Network
        from passlab.agents.tensors import load_module

        torch.set_num_threads(1)  # the cores belong to the sandboxes
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.seed)
            network = Network(**self._shape(envs, masked))
        if weights := self.weights():
            if {k: v.shape for k, v in weights.items()} != {k: v.shape for k, v in network.state_dict().items()}:
                raise InputError("the agent was trained on another kind of task: give this stage an agent of its own")
            load_module(network, weights)
        return network

    def _start_trainer(self, envs: "PooledVectorEnv", masked: bool) -> None:
        from passlab.agents.rl.trainer import Trainer

        network = self._network_for(envs, masked)
        optimiser_state = self._moments()
        self.close()
        seed = int(np.random.default_rng((self.seed, self._iteration)).integers(2**30))
        self._trainer = Trainer(envs, self._shape(envs, masked), self.config.floor, seed, self._configure)
        self._trainer.load(network, optimiser_state)

    def _step(self, subject: Hashable, make: Callable[[], "PooledVectorEnv"], masked: bool) -> Mapping[str, float]:
        if self._trainer is None or subject != self._subject:
            with starting_up():
                self._start_trainer(make(), masked)
            self._subject = subject
        assert self._trainer
        began, waited, worked = time.perf_counter(), self.pool.waited, self.pool.cpu_seconds
        metrics = self._trainer.step(self.config.learning_rate * self.config.decay**self._iteration)
        self._iteration += 1
        seconds, waited = time.perf_counter() - began, self.pool.waited - waited
        in_llvm = min(waited, (self.pool.cpu_seconds - worked) / self.pool.size)
        shares = {"time/rllib": seconds - waited, "time/pool": waited - in_llvm, "time/llvm": in_llvm}
        return metrics | {k: v / seconds for k, v in (shares | {"steps_per_second": metrics["steps"]}).items()}

    def _configure(self, config: Any) -> None:
        ours = self.config
        config.training(gamma=ours.gamma, entropy_coeff=ours.entropy)
        config.training(train_batch_size_per_learner=ours.batch, num_epochs=1, minibatch_size=None)
        self.specialise(config)

    def _phase_ordering(self, programs_of_each: Sequence[Sequence[Program]]) -> "PooledVectorEnv":
        from passlab.envs.phase_ordering import PhaseOrderingEnv
        from passlab.envs.pooled import PooledVectorEnv

        rules = self.config.model_dump(include=set(Rules.model_fields))
        return PooledVectorEnv([PhaseOrderingEnv(programs, pool=self.pool, **rules) for programs in programs_of_each])

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        subject = tuple(program.digest for program in programs)
        return self._step(subject, partial(self._phase_ordering, [programs] * self.config.envs), self.config.mask)

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        """One greedy rollout on each, cut at its best step."""
        from passlab.agents.rl.network import play

        proposals = []
        for start in range(0, len(programs), _SOLVED_TOGETHER):
            envs = self._phase_ordering([[program] for program in programs[start : start + _SOLVED_TOGETHER]])
            network, began = self._network_for(envs, self.config.mask), time.process_time()
            infos = play(network, self.seed, envs, greedy=True)
            share = (time.process_time() - began) / envs.num_envs
            played: Any = envs.envs
            for env, info in zip(played, infos, strict=True):
                error = "" if "cost" in info else info["error"]
                proposals.append(Proposal(env.best_sequence, env.cpu_seconds + share, env.passes_run, error))
        return proposals

    def practise(self, task: "SynthesisTask", memory: "Memory") -> Mapping[str, float]:
        from passlab.envs.synthesis.assessment import make_envs

        return self._step((task, id(memory)), partial(make_envs, task, self.config.envs, self.pool, memory), True)

    def assess(self, task: "SynthesisTask", thorough: bool) -> "Assessment":
        from passlab.agents.rl.network import play
        from passlab.envs.synthesis.assessment import assess

        return assess(
            task, self.pool, lambda envs, g: play(self._network_for(envs, True), self.seed, envs, g), thorough
        )

    def weights(self) -> Arrays:
        if self._trainer is None:
            return self._stored
        from passlab.agents.tensors import arrays_of

        return arrays_of(self._trainer.network)

    def load_weights(self, weights: Arrays) -> None:
        self.close()
        self._stored = weights

    def _moments(self) -> Arrays:
        return self._trainer.optimiser_state() if self._trainer else self._optimiser_state

    def training_state(self) -> Arrays:
        return self._moments() | {_ITERATION: np.array(self._iteration)}

    def load_training_state(self, state: Arrays) -> None:
        self._optimiser_state = {name: array for name, array in state.items() if name != _ITERATION}
        self._iteration = int(state[_ITERATION])

    def close(self) -> None:
        if self._trainer:
            self._stored, self._optimiser_state = self.weights(), self._moments()
            self._trainer.close()
            self._trainer = None
