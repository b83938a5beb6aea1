"""The three algorithms. Each says only how it differs from the others."""

from typing import Any, Self

from pydantic import Field, PositiveInt, model_validator

from passlab.agents.rl.base import RlAgent, RlConfig


class ReinforceConfig(RlConfig):
    batch: PositiveInt = 1024
    learning_rate: float = Field(3e-3, gt=0)


class Reinforce(RlAgent[ReinforceConfig]):
    """One gradient step on the returns of complete episodes."""

    Config = ReinforceConfig

    def specialise(self, config: Any) -> None:
        from passlab.agents.rl.learners import ReinforceLearner, ReturnsToGo
        from passlab.agents.rl.runner import WholeEpisodeRunner

        gamma = self.config.gamma
        config.env_runners(env_runner_cls=WholeEpisodeRunner, episodes_to_numpy=False)
        config.learners(learner_class=ReinforceLearner, learner_connector=lambda *spaces: ReturnsToGo(gamma))


class ActorCriticConfig(RlConfig):
    batch: PositiveInt = 512
    learning_rate: float = Field(3e-3, gt=0)
    entropy: float = Field(0.001, ge=0)
    gae_lambda: float = Field(0.8, ge=0, le=1)
    """0 trusts the critic after one step, and 1 uses the whole return."""
    value_weight: float = Field(0.5, ge=0)


class ActorCritic(RlAgent[ActorCriticConfig]):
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


class Ppo(RlAgent[PpoConfig]):
    """Several epochs on each batch, with the change of the policy clipped (Schulman et al., 2017)."""

    Config = PpoConfig

    def specialise(self, config: Any) -> None:
        ours = self.config
        config.training(lambda_=ours.gae_lambda, vf_loss_coeff=ours.value_weight, clip_param=ours.clip)
        config.training(num_epochs=ours.epochs, minibatch_size=ours.minibatch)
