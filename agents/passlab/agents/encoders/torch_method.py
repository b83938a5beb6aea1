"""The base class of the agents and steps that train one torch module."""

from typing import TYPE_CHECKING, Any

from passlab.agents.agent import Arrays, Method
from passlab.agents.encoders.config import TrainingConfig

if TYPE_CHECKING:
    from passlab.agents.encoders.trainer import Trainer


class TorchMethod[C: TrainingConfig](Method[C]):
    """A subclass sets `trainer` and `stored` in `begin`."""

    learns = True
    ends = True
    uses_gpu = True

    trainer: Trainer[Any] | None = None
    """None where there is nothing to train, such as in an agent that was only given weights. It then needs no torch."""
    stored: Arrays
    """What the weights hold beside the module's tensors, such as a tokenizer."""

    @property
    def finished(self) -> bool:
        return self.trainer is None or self.trainer.finished

    def weights(self) -> Arrays:
        return self.stored | (self.trainer.weights() if self.trainer else {})

    def load_weights(self, weights: Arrays) -> None:
        self.stored = weights
        if self.trainer:
            self.trainer.load_weights(weights)

    def training_state(self) -> Arrays:
        return self.trainer.state() if self.trainer else {}

    def load_training_state(self, state: Arrays) -> None:
        if self.trainer:
            self.trainer.load_state(state)
