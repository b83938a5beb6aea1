"""What is asked of a pool, and what comes back."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from passlab.compilers.modules import SandboxKind
from passlab.errors import PasslabError
from passlab.programs.program import Program

T = TypeVar("T")
DEATH = "the sandbox"
"""How the error of a job starts if it killed its sandbox, and no one pass was to blame."""
_DEATHS_TO_SET_ASIDE = 3


class Setup(NamedTuple):
    """What a job's passes run on, and what they are judged by."""

    sandbox: SandboxKind = "clang"
    reward: str = "instructions"
    max_growth: float = 50.0
    """A pass fails if it makes the module this many times its first size (taken as at least 200)."""
    no_exceptions: bool = False
    """The user's word that nothing throws, which lets a result drop exception handlers."""
    skip: bool = True
    """Whether to recognise modules met before, at the price of the names of local values."""
    owner: str = ""
    """Jobs share what their sandbox has learnt about a program only if their setups are equal, owner included."""


class Job(NamedTuple, Generic[T]):
    """A picklable function to call in a sandbox, with its program's `StateGraph` if it has a program.

    A job is run again if its sandbox dies, so it must have no side effects that matter.
    """

    task: Callable[..., T]
    program: Program | None = None
    setup: Setup = Setup()
    work: float = 1.0
    """Roughly how many episodes it is worth, for load balancing."""
    lane: int | None = None
    """Jobs of one lane always go to the same sandbox."""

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


class Outcome(NamedTuple, Generic[T]):
    value: T | None
    error: str = ""
    cpu_seconds: float = 0.0
    passes: int = 0
    """How many passes LLVM really ran."""

    def unwrap(self) -> T:
        if self.error:
            raise PasslabError(self.error)
        return cast(T, self.value)


class Pool(Protocol):
    """One sandbox, one machine's, or a cluster's."""

    @property
    def size(self) -> int:
        """The number of sandboxes."""

    def run(self, jobs: Sequence[Job[T]]) -> list[Outcome[T]]:
        """Each job's outcome, in order. A crash or a hang in LLVM is an outcome, not an exception."""


@dataclass
class MeteredPool:
    """A pool as one trial sees it: every job gets the trial's setup, and what it costs is added up.

    A program whose jobs keep killing their sandboxes is set aside: its later jobs fail at once.
    """

    pool: Pool
    setup: Setup = Setup()  # noqa: RUF009
    cpu_seconds: float = 0.0
    passes: int = 0
    waited: float = 0.0
    """Seconds of wall time."""
    set_aside: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By digest, the name of each such program and the cause."""
    _deaths: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False, repr=False)

    @property
    def size(self) -> int:
        return self.pool.size

    def _setup_of(self, job: Job[T]) -> Setup:
        return self.setup if job.setup.skip else self.setup._replace(skip=False)

    def _count_deaths(self, jobs: Sequence[Job[T]], outcomes: Sequence[Outcome[T]]) -> None:
        pairs = [(job.program, outcome.error) for job, outcome in zip(jobs, outcomes, strict=True) if job.program]
        survivors = {program.digest for program, error in pairs if not error.startswith(DEATH)}
        for program, error in pairs:
            if program.digest in survivors:
                self._deaths.pop(program.digest, None)
                continue
            self._deaths[program.digest] = deaths = self._deaths.get(program.digest, 0) + 1
            if deaths >= _DEATHS_TO_SET_ASIDE:
                self.set_aside[program.digest] = program.name, error

    def run(self, jobs: Sequence[Job[T]]) -> list[Outcome[T]]:
        began = time.perf_counter()
        barred = [self.set_aside.get(job.program.digest) if job.program else None for job in jobs]
        sent = [
            Job(j.task, j.program, self._setup_of(j), j.work, j.lane)
            for j, b in zip(jobs, barred, strict=True)
            if not b
        ]
        outcomes = self.pool.run(sent)
        seconds, passes = sum(o.cpu_seconds for o in outcomes), sum(o.passes for o in outcomes)
        with self._lock:
            self.cpu_seconds += seconds
            self.passes += passes
            self.waited += time.perf_counter() - began
            if self._deaths or any(outcome.error for outcome in outcomes):
                self._count_deaths(sent, outcomes)
        replies = iter(outcomes)
        return [Outcome(None, f"it was set aside, since {bar[1]}") if bar else next(replies) for bar in barred]
