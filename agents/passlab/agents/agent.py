"""What a trial runs: an agent, which chooses actions, or a step of a pipeline, which makes data or a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from passlab.compilers.graphs import Graph
from passlab.compilers.jobs import Job
from passlab.errors import InputError
from passlab.measure.replay import Proposal
from passlab.programs.program import DEFAULT_TOOLCHAIN, Program
from passlab.sandbox.metered_pool import MeteredPool
from passlab.settings import Settings

Arrays = dict[str, NDArray[Any]]
Matrix = NDArray[np.float32]
Splits = Mapping[str, Sequence[Program]]
"""The programs of `train`, and of `validation` and `test` where the config has them."""
Task = Callable[[Graph[Any]], Sequence[int | str]]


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

    def __or__(self, later: Inheritance) -> Inheritance:
        return Inheritance({**self.weights, **later.weights}, self.tables + later.tables)


class Method[C: Settings]:
    """What agents and steps share. Keep heavy imports out of the module's top: checking a config imports it."""

    Config: ClassVar[type[Settings]] = Settings
    learns: ClassVar[bool] = False
    """Whether it is trained. That is so for a class that defines `train`, unless the class says otherwise."""
    ends: ClassVar[bool] = False
    """Whether its training ends by itself, through `finished`, and so needs no budget."""
    uses_gpu: ClassVar[bool] = False
    toolchains: ClassVar[tuple[str, ...]] = ()
    """The kinds of toolchain that it is limited to, if it is limited."""
    adjustable: ClassVar[tuple[str, ...]] = ()
    """The options that population-based training may change between one checkpoint and the next."""
    builds_on: ClassVar[tuple[str, ...]] = ()
    """The agents that must come earlier in its pipeline."""
    stands_in_for: ClassVar[tuple[str, ...]] = ()
    """The agents whose place it can take in the `builds_on` of a later one."""

    def __init__(self, config: C, pool: MeteredPool, seed: int) -> None:
        self.config = config
        self.pool = pool
        self.seed = seed

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "train" in vars(cls) and "learns" not in vars(cls):
            cls.learns = True

    @classmethod
    def keeps_weights(cls) -> bool:
        """False for a class that does not define `weights`. Whatever it learns is lost when its trial ends."""
        return cls.weights is not Method.weights

    @classmethod
    def draws_programs(cls, config: C) -> bool:
        """Whether `train` takes only some of its programs, by index. Only those of a large folder are then compiled."""
        return not cls.learns

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        """Called before training, and before a checkpoint is loaded."""

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        """One iteration of training, and its metrics. Called only if `learns` is set."""
        return {}

    @property
    def finished(self) -> bool:
        return False

    def weights(self) -> Arrays:
        """All that it needs to be used once it is trained."""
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


def _numbered(task: Task, graph: Graph[Any]) -> Sequence[int]:
    """The task's sequence, in which it may give an action by its name."""
    return [graph.actions.number(action) if isinstance(action, str) else action for action in task(graph)]


class Agent[C: Settings](Method[C], ABC):
    """Only `solve` is required."""

    @abstractmethod
    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        """A sequence for each program. It must not change what the agent learns."""

    def propose(self, task: Task, programs: Sequence[Program]) -> list[Proposal]:
        """A way to `solve`: calls a picklable task inside the sandboxes, on each program's graph."""
        if "<" in getattr(getattr(task, "func", task), "__qualname__", ""):
            raise InputError("a lambda or a nested function cannot be a task: define it at the top of its module")
        jobs = [Job(partial(_numbered, task), program) for program in programs]
        return [Proposal.of(outcome) for outcome in self.pool.run(jobs)]


class Step[C: Settings](Method[C], ABC):
    """A step of a pipeline that makes data or a model for later ones, and chooses no passes itself."""

    learns = ends = True
    objective: ClassVar[str] = ""
    """The metric by which Tune compares its trials, without the split. A leading minus means lower is better."""
    shown: ClassVar[tuple[str, ...]] = ()
    """The metrics that `passlab run` prints for each held-out split, in place of the objective."""
    toolchains = (DEFAULT_TOOLCHAIN,)

    def __init__(self, config: C, pool: MeteredPool, seed: int) -> None:
        super().__init__(config, pool, seed)
        self.tables: list[bytes] = []
        """The Parquet files that it has made so far. Checkpoints keep them, and later steps inherit them."""

    def assess(self, thorough: bool) -> Mapping[str, float]:
        """Metrics named `split/metric`. Only the last assessment is `thorough`."""
        return {}
