"""The step `o4-decision-cost`: predicts the bytes that switching a decision adds."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field, PositiveInt

from passlab.agents.agent import Inheritance, Splits, Step
from passlab.agents.decisions.examples import gather
from passlab.agents.encoders.config import TrainingConfig
from passlab.agents.encoders.torch_method import TorchMethod
from passlab.builds.policy.decisions import FEATURES
from passlab.builds.policy.network import TOOLCHAIN
from passlab.programs.program import Program

if TYPE_CHECKING:
    from torch import Tensor, nn

    from passlab.agents.encoders.trainer import Rows


class DecisionTrainingConfig(TrainingConfig):
    epochs: PositiveInt = 30
    batch: PositiveInt = 128
    learning_rate: float = Field(5e-3, gt=0)
    hidden: tuple[PositiveInt, ...] = (32,)
    """The widths of the hidden layers."""


class DecisionCostConfig(DecisionTrainingConfig):
    hidden: tuple[PositiveInt, ...] = (64, 32)
    weight_decay: float = Field(0.5, ge=0)
    members: PositiveInt = 4
    """How many perceptrons are trained. The prediction is their mean."""


class DecisionCost(TorchMethod[DecisionCostConfig], Step[DecisionCostConfig]):
    Config = DecisionCostConfig
    toolchains = (TOOLCHAIN,)
    objective = "-error"
    shown = ("error", "share_of_best")

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        from passlab.agents.decisions.networks import Perceptron
        from passlab.agents.encoders.trainer import Trainer

        config = self.config
        self._examples = {split: gather(programs, self.pool).labelled for split, programs in splits.items()}
        widths = len(FEATURES), *config.hidden, 1
        self.trainer = Trainer(lambda: Perceptron(widths, (config.members,)), config, self.seed)
        self.stored = {}

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        from passlab.agents.encoders.trainer import tensor

        features, costs = self._examples["train"]

        def loss(network: nn.Module, rows: Rows, rng: np.random.Generator) -> Tensor:
            predicted: Tensor = network(tensor(features[rows]))[..., 0]
            return (predicted - tensor(costs[rows])).square().mean()

        assert self.trainer
        return {"loss": self.trainer.run_epoch(len(costs), loss)}

    def assess(self, thorough: bool) -> Mapping[str, float]:
        """`error` is the mean squared error as a share of the labels' variance.

        `share_of_best` is what following the predictions saves, as a share of what following the labels would.
        It is zero if no decision saves anything.
        """
        from passlab.agents.encoders.trainer import tensor

        assert self.trainer
        metrics = {}
        for split, (features, costs) in self._examples.items():
            predicted = self.trainer.module(tensor(features)).mean(0)[:, 0].detach().cpu().numpy()
            metrics[f"{split}/error"] = float(np.square(predicted - costs).mean() / max(costs.var(), 1e-9))
            best = costs[costs < 0].sum()
            metrics[f"{split}/share_of_best"] = float(costs[predicted < 0].sum() / best) if best else 0.0
        return metrics
