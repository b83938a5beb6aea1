"""PPO, REINFORCE and actor-critic on passlab's own network, which obeys the mask and can write programs too."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, PositiveInt, model_validator

from passlab.agents.agent import Arrays, Inheritance, Splits
from passlab.agents.macros import policy as macro_policy
from passlab.agents.macros.episode import TEMPERATURE, Library
from passlab.agents.macros.options import MacroOption
from passlab.agents.rl.base import RlAgent, RlConfig
from passlab.agents.synthesizer import Synthesizer
from passlab.measure.replay import Proposal
from passlab.programs.program import Program
from passlab.sandbox.metered_pool import MeteredPool

if TYPE_CHECKING:
    from passlab.agents.network import Network
    from passlab.agents.rl.trainer import Trainer
    from passlab.envs.pooled import Info, PooledVectorEnv
    from passlab.envs.synthesis.assessment import Assessment
    from passlab.envs.synthesis.base import Memory
    from passlab.envs.synthesis.tasks import SynthesisTask

_LSTM_SEQUENCE_LENGTH = 32


class PolicyGradientConfig(RlConfig, MacroOption):
    lstm: int = Field(0, ge=0)
    """The width of an LSTM after the hidden layers; none if 0."""
    learning_rate: float = Field(1e-3, gt=0)
    decay: float = Field(1.0, gt=0, le=1)
    """What each iteration multiplies the learning rate by."""
    entropy: float = Field(0.01, ge=0)
    """The weight of the bonus for an uncertain policy."""
    floor: float = Field(0.0, ge=0, lt=1)
    """The chance, while training, of an action drawn evenly from those allowed."""

    def without_effect_on_macros(self) -> tuple[str, ...]:
        return (*super().without_effect_on_macros(), "lstm", "module")


class PolicyGradient[C: PolicyGradientConfig](RlAgent[C], Synthesizer):
    """All three algorithms sample, update and synchronise as RLlib's PPO does. `specialise` gives each its own part."""

    adjustable = ("learning_rate", "gamma", "entropy", "floor", "batch", "gae_lambda", "value_weight", "clip")

    def __init__(self, config: C, pool: MeteredPool, seed: int) -> None:
        super().__init__(config, pool, seed)
        self._library: Library | None = None
        self._hidden = config.hidden
        """With macros, the warm start decides this and the library."""

    @abstractmethod
    def specialise(self, config: Any) -> None:
        """Makes RLlib's config this algorithm's."""

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        if self.config.macros:
            self.load_weights(inheritance.of(macro_policy.IMITATION))

    def weights(self) -> Arrays:
        return super().weights() | (self._library.to_weights() if self._library else {})

    def load_weights(self, weights: Arrays) -> None:
        if self.config.macros:
            self._library = Library.from_weights(weights)
            self._hidden = macro_policy.hidden_layers(weights)
            weights = {name: weights[name] for name in weights.keys() - self._library.to_weights().keys()}
        super().load_weights(weights)

    def _phase_ordering(self, programs_of_each: Sequence[Sequence[Program]]) -> PooledVectorEnv:
        if not self._library:
            return super()._phase_ordering(programs_of_each)
        from passlab.agents.macros.env import MacroEnv
        from passlab.envs.pooled import PooledVectorEnv

        return PooledVectorEnv([MacroEnv(self._library, programs, self.pool) for programs in programs_of_each])

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        if self._library:
            return self.propose(partial(macro_policy.solve, self.weights()), programs)
        return super().solve(programs)

    def _network_arguments(self, envs: PooledVectorEnv) -> dict[str, Any]:
        from passlab.envs.phase_ordering import PhaseOrderingEnv

        env: Any = envs.envs[0]
        is_phase_ordering = isinstance(env, PhaseOrderingEnv)
        arguments = {
            "inputs": env.observation_space.shape[0],
            "actions": int(env.action_space.n),
            "hidden": self._hidden,
            "lstm": self.config.lstm,
            "masked": self.config.mask or not is_phase_ordering,
        }
        if self._library:
            arguments["temperature"] = TEMPERATURE
        if self.config.module:
            arguments |= {"module": self.config.module, "store": self._graph_store if is_phase_ordering else None}
        return arguments

    def _new_policy(self, envs: PooledVectorEnv) -> Network:
        from passlab.agents.network import Network
        from passlab.agents.rl.extended_network import ExtendedNetwork

        network_class = ExtendedNetwork if self.config.module else Network
        return network_class(**self._network_arguments(envs))

    def _algorithm_config(self, envs: PooledVectorEnv) -> Any:
        from ray.rllib.algorithms.ppo import PPOConfig
        from ray.rllib.core.rl_module.rl_module import RLModuleSpec

        from passlab.agents.rl.extended_network import ExtendedNetwork
        from passlab.agents.rl.module import PolicyModule
        from passlab.agents.rl.runner import BatchedRunner
        from passlab.agents.rl.trainer import in_this_process

        class ExtendedPolicyModule(PolicyModule):
            def setup(self) -> None:
                self.network = ExtendedNetwork(**self.model_config["network"])

        ours = self.config
        model = {"network": self._network_arguments(envs), "floor": ours.floor, "max_seq_len": _LSTM_SEQUENCE_LENGTH}
        module_class = ExtendedPolicyModule if ours.module else PolicyModule
        config = in_this_process(PPOConfig(), envs.num_envs)
        config.env_runners(env_runner_cls=BatchedRunner)
        config.rl_module(rl_module_spec=RLModuleSpec(module_class, model_config=model))
        config.training(use_kl_loss=False, grad_clip=1.0, gamma=ours.gamma, entropy_coeff=ours.entropy)
        config.training(train_batch_size_per_learner=ours.batch, num_epochs=1, minibatch_size=None)
        self.specialise(config)
        return config

    def _policy_of(self, trainer: Trainer) -> Network:
        network: Network = trainer.module.network
        return network

    def _before_iteration(self, trainer: Trainer) -> None:
        trainer.set_learning_rate(self.config.learning_rate * self.config.decay**self._iteration)

    def _play_greedily(self, policy: Network, envs: PooledVectorEnv) -> list[Info]:
        from passlab.agents.rl.rollout import play

        return play(policy, self.seed, envs, greedy=True)

    def practise(self, task: SynthesisTask, memory: Memory) -> Mapping[str, float]:
        from passlab.envs.synthesis.assessment import make_envs

        return self._iterate((task, id(memory)), partial(make_envs, task, self.config.envs, self.pool, memory))

    def assess(self, task: SynthesisTask, thorough: bool) -> Assessment:
        from passlab.agents.rl.rollout import play
        from passlab.envs.synthesis.assessment import assess

        return assess(
            task, self.pool, lambda envs, greedy: play(self._policy_for(envs), self.seed, envs, greedy), thorough
        )


class ReinforceConfig(PolicyGradientConfig):
    batch: PositiveInt = 1024
    learning_rate: float = Field(3e-3, gt=0)


class Reinforce(PolicyGradient[ReinforceConfig]):
    """One gradient step on the returns of complete episodes."""

    Config = ReinforceConfig

    def specialise(self, config: Any) -> None:
        from passlab.agents.rl.learners import ReinforceLearner, ReturnsToGo
        from passlab.agents.rl.runner import WholeEpisodeRunner

        gamma = self.config.gamma
        config.env_runners(env_runner_cls=WholeEpisodeRunner)
        config.learners(learner_class=ReinforceLearner, learner_connector=lambda *spaces: ReturnsToGo(gamma))


class ActorCriticConfig(PolicyGradientConfig):
    batch: PositiveInt = 512
    learning_rate: float = Field(3e-3, gt=0)
    entropy: float = Field(0.001, ge=0)
    gae_lambda: float = Field(0.8, ge=0, le=1)
    """0 trusts the critic after one step, and 1 uses the whole return."""
    value_weight: float = Field(0.5, ge=0)


class ActorCritic(PolicyGradient[ActorCriticConfig]):
    """One gradient step on advantages that a learnt value function estimates."""

    Config = ActorCriticConfig

    def specialise(self, config: Any) -> None:
        from passlab.agents.rl.learners import ActorCriticLearner

        config.training(lambda_=self.config.gae_lambda, vf_loss_coeff=self.config.value_weight)
        config.learners(learner_class=ActorCriticLearner)


class PpoConfig(ActorCriticConfig):
    batch: PositiveInt = 2048
    learning_rate: float = Field(1e-3, gt=0)
    entropy: float = Field(0.01, ge=0)
    value_weight: float = Field(10.0, ge=0)
    epochs: PositiveInt = 3
    minibatch: PositiveInt = 256
    clip: float = Field(0.2, gt=0)
    """How far the ratio of new to old probability may move from 1."""

    @model_validator(mode="after")
    def _check_minibatch(self) -> Self:
        if self.minibatch > self.batch:
            raise ValueError(f"minibatch is {self.minibatch}, but the batch has only {self.batch} steps: lower it")
        return self


class Ppo(PolicyGradient[PpoConfig]):
    """Several epochs on each batch, with the change of the policy clipped (Schulman et al., 2017)."""

    Config = PpoConfig

    def specialise(self, config: Any) -> None:
        ours = self.config
        config.training(lambda_=ours.gae_lambda, vf_loss_coeff=ours.value_weight, clip_param=ours.clip)
        config.training(num_epochs=ours.epochs, minibatch_size=ours.minibatch)
