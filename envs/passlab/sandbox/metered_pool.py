"""A pool as one trial sees it."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from passlab.compilers.jobs import DEATH, Job, Outcome, Pool, Setup, T

_DEATHS_TO_SET_ASIDE = 3


@dataclass
class MeteredPool:
    """Every job gets the trial's setup, and what it costs is added up.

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
