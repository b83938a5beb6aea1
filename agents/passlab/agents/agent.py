"""What every agent does."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from numpy.typing import NDArray

from passlab.compilers.jobs import MeteredPool
from passlab.compilers.replay import Proposal
from passlab.programs.program import Program
from passlab.settings import Settings

Arrays = dict[str, NDArray[Any]]
C = TypeVar("C", bound=Settings)


class Agent(ABC, Generic[C]):
    """Only `solve` is required. Keep heavy imports out of the module's top: configs are checked through it."""

    Config: ClassVar[type[Settings]] = Settings
    learns: ClassVar[bool] = False
    uses_gpu: ClassVar[bool] = False

    def __init__(self, config: C, pool: MeteredPool, seed: int) -> None:
        self.config, self.pool, self.seed = config, pool, seed

    @abstractmethod
    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        """A sequence for each program. It must not change what the agent learns."""

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        """One iteration of training, and its metrics. Called only if `learns` is set."""
        return {}

    def weights(self) -> Arrays:
        """All that `solve` needs."""
        return {}

    def load_weights(self, weights: Arrays) -> None:
        """The inverse of `weights`."""

    def training_state(self) -> Arrays:
        """What `train` needs, beside the weights, to go on where it left off."""
        return {}

    def load_training_state(self, state: Arrays) -> None:
        """The inverse of `training_state`. Called after `load_weights`."""

    def close(self) -> None:
        """Frees what training holds."""

    def write_artifacts(self, folder: Path, stages: Sequence[Sequence[Program]]) -> None:
        """Figures and tables of the agent's own, for the end of its run."""
