"""A pool as one trial sees it."""

import secrets
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from passlab.compilers.jobs import DEATH, Job, Outcome, Pool, Setup

_DEATHS_TO_SET_ASIDE = 3
_STEPS_REMEMBERED = 1_000_000


@dataclass
class MeteredPool:
    """Gives every job the trial's setup, and adds up what the jobs cost.

    The cost is what the trial would have paid alone. A pass is counted the first time that the trial takes it from a
    module, wherever it ran and whoever ran it first. A program whose jobs keep killing their sandboxes is set aside:
    its later jobs fail at once.
    """

    pool: Pool
    setup: Setup = Setup()  # noqa: RUF009
    cpu_seconds: float = 0.0
    passes: int = 0
    waited: float = 0.0
    """Seconds of wall time spent waiting for jobs."""
    set_aside: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By digest, the name of each program that was set aside, and the cause."""
    _owner: str = field(default_factory=lambda: secrets.token_hex(6), init=False, repr=False)
    _steps: set[int] = field(default_factory=set, init=False, repr=False)
    _deaths: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False, repr=False)

    @property
    def size(self) -> int:
        return self.pool.size

    def _count_deaths[T](self, jobs: Sequence[Job[T]], outcomes: Sequence[Outcome[T]]) -> None:
        pairs = [(job.program, outcome.error) for job, outcome in zip(jobs, outcomes, strict=True) if job.program]
        survivors = {program.digest for program, error in pairs if not error.startswith(DEATH)}
        for program, error in pairs:
            if program.digest in survivors:
                self._deaths.pop(program.digest, None)
                continue
            self._deaths[program.digest] = self._deaths.get(program.digest, 0) + 1
            if self._deaths[program.digest] >= _DEATHS_TO_SET_ASIDE:
                self.set_aside[program.digest] = program.name, error

    def _charge[T](self, outcome: Outcome[T]) -> Outcome[T]:
        known = len(self._steps)
        self._steps.update(outcome.new_steps)
        passes = len(self._steps) - known
        self.passes += passes
        self.cpu_seconds += outcome.cpu_seconds
        return Outcome(outcome.value, outcome.error, outcome.cpu_seconds, passes)

    def run[T](self, jobs: Sequence[Job[T]]) -> list[Outcome[T]]:
        began = time.perf_counter()
        usual = self.setup._replace(owner=self._owner)
        with_names = usual._replace(skip=False)
        barred = [self.set_aside.get(job.program.digest) if job.program else None for job in jobs]
        sent = [
            Job(job.task, job.program, usual if job.setup.skip else with_names, job.work, job.lane)
            for job, bar in zip(jobs, barred, strict=True)
            if not bar
        ]
        outcomes = self.pool.run(sent)
        with self._lock:
            if len(self._steps) > _STEPS_REMEMBERED:
                self._steps.clear()
            outcomes = [self._charge(outcome) for outcome in outcomes]
            self.waited += time.perf_counter() - began
            if self._deaths or any(outcome.error for outcome in outcomes):
                self._count_deaths(sent, outcomes)
        replies = iter(outcomes)
        return [Outcome(None, f"it was set aside, since {bar[1]}") if bar else next(replies) for bar in barred]
