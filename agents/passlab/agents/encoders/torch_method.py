"""What the agents that fit one torch module share."""

from typing import TYPE_CHECKING, Any, TypeVar

from passlab.agents.agent import Arrays, Method
from passlab.agents.encoders.config import TrainingConfig

if TYPE_CHECKING:
    from passlab.agents.encoders.trainer import Trainer

C = TypeVar("C", bound=TrainingConfig)


class TorchMethod(Method[C]):
    """`begin` sets `trainer`, and puts in `stored` whatever its weights hold beside the module's tensors."""

    learns = ends = uses_gpu = True
    trainer: "Trainer[Any]"
    stored: Arrays

    @property
    def finished(self) -> bool:
        return self.trainer.finished

    def weights(self) -> Arrays:
        if not hasattr(self, "trainer"):
            return self.stored
        from passlab.agents.tensors import arrays_of

        return self.stored | arrays_of(self.trainer.module)

    def load_weights(self, weights: Arrays) -> None:
        self.stored = weights
        if hasattr(self, "trainer"):
            from passlab.agents.encoders.trainer import load_into

            load_into(self.trainer.module, weights)

    def training_state(self) -> Arrays:
        return self.trainer.state()

    def load_training_state(self, state: Arrays) -> None:
        self.trainer.load_state(state)
