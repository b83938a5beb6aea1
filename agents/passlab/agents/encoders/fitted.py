"""What the agents that fit one torch module share."""

from typing import TYPE_CHECKING, Any, TypeVar

from passlab.agents.agent import Arrays, Method
from passlab.agents.encoders.config import FitConfig

if TYPE_CHECKING:
    from passlab.agents.encoders.fitter import Fitter

C = TypeVar("C", bound=FitConfig)


class Fitted(Method[C]):
    """`begin` sets `fitter`, and puts in `stored` whatever its weights hold beside the module's tensors."""

    learns = ends = uses_gpu = True
    fitter: "Fitter[Any]"
    stored: Arrays

    @property
    def finished(self) -> bool:
        return self.fitter.finished

    def weights(self) -> Arrays:
        if not hasattr(self, "fitter"):
            return self.stored
        from passlab.agents.tensors import arrays_of

        return self.stored | arrays_of(self.fitter.module)

    def load_weights(self, weights: Arrays) -> None:
        self.stored = weights
        if hasattr(self, "fitter"):
            from passlab.agents.encoders.fitter import load_into

            load_into(self.fitter.module, weights)

    def training_state(self) -> Arrays:
        return self.fitter.state()

    def load_training_state(self, state: Arrays) -> None:
        self.fitter.load_state(state)
