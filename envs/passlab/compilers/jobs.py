"""Jobs for a pool of sandboxes, their outcomes, and the protocol of a pool."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from passlab.errors import PasslabError
from passlab.programs.program import Program

IN_PROCESS = "clang"
"""The usual value of `sandbox`: the toolchain runs in the sandbox's own process, or as its tools."""
DEATH = "the sandbox"
"""How the error of a job starts if it killed its sandbox, and no one pass was to blame."""


class Setup(NamedTuple):
    """What a job's passes run on, and what they are judged by."""

    sandbox: str = IN_PROCESS
    reward: str = "instructions"
    max_growth: float = 50.0
    """A pass fails if it makes the module this many times its first size (taken as at least 200)."""
    no_exceptions: bool = False
    """The user's word that nothing throws, which lets a result drop exception handlers."""
    skip: bool = True
    """Whether to skip passes whose result is known. The names of local values are then lost."""
    exact: bool = False
    """Whether to take a step even if it miscompiles the program, as CompilerGym does."""
    owner: str = ""
    """The trial that pays for the job. It comes last, since jobs share a graph if the other fields are equal."""


class Job[T](NamedTuple):
    """A picklable function to call in a sandbox, with its program's `Graph` if it has a program.

    A job is run again if its sandbox dies, so it must have no side effects that matter.
    """

    task: Callable[..., T]
    program: Program | None = None
    setup: Setup = Setup()
    work: float = 1.0
    """Roughly how many episodes it is worth, for load balancing."""
    lane: int | None = None
    """Jobs with the same lane always go to the same sandbox, which keeps an environment's module open there."""

    @property
    def size(self) -> float:
        return self.work * (self.program.instructions if self.program else 1)


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of an array, as a task's argument. The task gets a plain array, and a node gets the whole only once."""

    array: NDArray[Any]
    start: int
    stop: int

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self.array[self.start : self.stop],)


class Outcome[T](NamedTuple):
    value: T | None
    error: str = ""
    cpu_seconds: float = 0.0
    passes: int = 0
    """How many passes the toolchain really ran or, from a `MeteredPool`, how many the trial is charged for."""
    new_steps: Sequence[int] = ()
    """A hash of each step that the job's owner had not taken in that sandbox before."""

    def unwrap(self) -> T:
        if self.error:
            raise PasslabError(self.error)
        return cast(T, self.value)


class Pool(Protocol):
    """One sandbox, one machine's, or a cluster's."""

    @property
    def size(self) -> int:
        """The number of sandboxes."""

    def run[T](self, jobs: Sequence[Job[T]]) -> list[Outcome[T]]:
        """Each job's outcome, in order. A crash or a hang in LLVM is an outcome, not an exception."""
