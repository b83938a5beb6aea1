"""What every agent does."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from passlab.compilers.jobs import Job
from passlab.compilers.pass_graph import StateGraph
from passlab.errors import InputError
from passlab.measure.replay import Proposal
from passlab.programs.program import Program
from passlab.sandbox.metered_pool import MeteredPool
from passlab.settings import Settings

Arrays = dict[str, NDArray[Any]]
Matrix = NDArray[np.float32]
Splits = Mapping[str, Sequence[Program]]
"""The programs of `train`, and of `validation` and `test` where the config has them."""
EITHER = ("llvm-10", "current")
C = TypeVar("C", bound=Settings)


@dataclass(frozen=True)
class Inheritance:
    """What a pipeline's earlier steps have made."""

    weights: Mapping[str, Arrays] = field(default_factory=dict)
    """By the name of the agent, from its latest step."""
    tables: tuple[bytes, ...] = ()
    """Their Parquet files."""

    def of(self, agent: str) -> Arrays:
        if agent not in self.weights:
            raise InputError(f"this agent builds on {agent}: put it earlier in the pipeline, or its run in `inherit`")
        return self.weights[agent]

    def __or__(self, later: "Inheritance") -> "Inheritance":
        return Inheritance({**self.weights, **later.weights}, self.tables + later.tables)


class Agent(ABC, Generic[C]):
    """Only `solve` is required. Keep heavy imports out of the module's top: configs are checked through it."""

    Config: ClassVar[type[Settings]] = Settings
    learns: ClassVar[bool] = False
    ends: ClassVar[bool] = False
    """Whether its training ends by itself, through `finished`, and so needs no budget."""
    uses_gpu: ClassVar[bool] = False
    toolchains: ClassVar[tuple[str, ...]] = ("llvm-10",)
    """The kinds of toolchain that it works on. `current` stands for any current clang."""
    adjustable: ClassVar[tuple[str, ...]] = ()
    """The options that population-based training may change between one checkpoint and the next."""
    builds_on: ClassVar[tuple[str, ...]] = ()
    """The agents that must come earlier in its pipeline."""

    def __init__(self, config: C, pool: MeteredPool, seed: int) -> None:
        self.config, self.pool, self.seed = config, pool, seed

    @abstractmethod
    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        """A sequence for each program. It must not change what the agent learns."""

    def propose(self, task: Callable[[StateGraph], Sequence[int]], programs: Sequence[Program]) -> list[Proposal]:
        """A way to `solve`: calls a picklable task inside the sandboxes, on each program's graph."""
        return [Proposal.of(outcome) for outcome in self.pool.run([Job(task, program) for program in programs])]

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        """Called before training, and before a checkpoint is loaded."""

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        """One iteration of training, and its metrics. Called only if `learns` is set."""
        return {}

    @property
    def finished(self) -> bool:
        return False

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


class Step(Agent[C]):
    """A step of a pipeline that makes data or a model for later ones, and chooses no passes itself."""

    learns = ends = True
    objective: ClassVar[str] = ""
    """The metric by which Tune compares its trials, without the split. A leading minus means lower is better."""

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        raise InputError("this run is a step of a pipeline, and chooses no passes: give the run of an agent that does")

    def assess(self, thorough: bool) -> Mapping[str, float]:
        """Metrics named `split/metric`. Only the last assessment is `thorough`."""
        return {}
