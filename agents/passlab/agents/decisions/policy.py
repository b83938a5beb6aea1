"""The agent `o4-decisions`: a small perceptron that is trained through the frozen cost model."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from passlab.agents.agent import Agent, Arrays, Inheritance, Splits
from passlab.agents.decisions.cost_model import DecisionTrainingConfig
from passlab.agents.decisions.examples import gather
from passlab.agents.encoders.torch_method import TorchMethod
from passlab.agents.evolution.policy import choose
from passlab.builds.policy.decisions import FEATURES
from passlab.builds.policy.network import ACTIONS, COST_MODEL, TOOLCHAIN
from passlab.measure.replay import Proposal
from passlab.programs.program import Program

if TYPE_CHECKING:
    from torch import Tensor, nn

    from passlab.agents.encoders.trainer import Rows


class DecisionPolicyConfig(DecisionTrainingConfig):
    temperature: float = Field(0.1, gt=0)
    """The weight of the entropy bonus. With it, the policy's scores stay in proportion to the predicted savings."""
    caution: float = Field(0.05, ge=0)
    """What is added to each switch's predicted cost, since decisions that are made together gain less than alone."""


def _solve(weights: Arrays, graph: Any) -> list[int]:
    layers = [weights[f"layer{number}"] for number in range(len(weights))]
    return [choose(layers, row, top_k=1)[0] for row in graph.observations[:-1]]


class DecisionPolicy(TorchMethod[DecisionPolicyConfig], Agent[DecisionPolicyConfig]):
    """It learns from every decision of the training programs, since the cost model needs no label to judge one."""

    Config = DecisionPolicyConfig
    toolchains = (TOOLCHAIN,)
    builds_on = (COST_MODEL,)

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        from passlab.agents.decisions.networks import Perceptron
        from passlab.agents.encoders.trainer import Trainer, device, tensor

        config = self.config
        cost_model = Perceptron.from_weights(inheritance.of(COST_MODEL)).requires_grad_(False).to(device())
        self._features = tensor(gather(splits["train"], self.pool).features)
        self._switch_costs = cost_model(self._features).mean(0)[:, 0] + config.caution
        self.trainer = Trainer(lambda: Perceptron((len(FEATURES), *config.hidden, len(ACTIONS))), config, self.seed)
        self.stored = {}

    def _loss(self, network: nn.Module, rows: Rows, rng: np.random.Generator) -> Tensor:
        """The cost that the model expects of the policy's answers, less the entropy bonus."""
        log_chances: Tensor = network(self._features[rows]).log_softmax(-1)
        chances = log_chances.exp()
        expected_cost: Tensor = chances[:, ACTIONS.index("switch")] * self._switch_costs[rows]
        return (expected_cost + self.config.temperature * (chances * log_chances).sum(-1)).mean()

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        assert self.trainer
        return {"loss": self.trainer.run_epoch(len(self._features), self._loss)}

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        return self.propose(partial(_solve, self.weights()), programs)
