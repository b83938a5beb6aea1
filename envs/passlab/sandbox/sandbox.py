"""A child process that runs jobs, so that a crash or a hang in LLVM costs one evaluation and no more."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from passlab.compilers.jobs import DEATH, Job, Outcome
from passlab.compilers.ledger import IDLE, Crash, Ledger
from passlab.errors import PasslabError
from passlab.programs.program import DEFAULT_TOOLCHAIN
from passlab.sandbox.process import DiedError, Process
from passlab.sandbox.shipments import Shipment, ship

_START_SECONDS = 300
_DEADLINE_INSTRUCTIONS = 100_000
_KILLS_PER_JOB = 3
_CRASHES_PER_JOB = 20
_CRASHES_KEPT = 10_000


@dataclass(frozen=True)
class Limits:
    deadline: float = 60.0
    """Seconds that a pass, or any other stretch of work between two passes, may take.
    A program of more than 100,000 instructions gets more in proportion."""
    memory_mb: int = 4096
    toolchains: tuple[str, ...] = (DEFAULT_TOOLCHAIN,)
    """The toolchains to install and load as the sandbox starts. Any other is loaded when a job first needs it."""


class Sandbox:
    """A pool of one, for one thread at a time. It restarts itself, and dies with its parent.

    When a pass kills the process, the job is run again, and this time that pass raises PassError.
    """

    size = 1

    def __init__(self, limits: Limits | None = None) -> None:
        self._limits = limits or Limits()
        self._crashes: dict[Crash, str] = {}
        self._process: Process | None = Process(self._limits.toolchains)
        self._closed = False

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def run[T](self, jobs: Sequence[Job[T]]) -> list[Outcome[T]]:
        kills = 0
        crashes = 0
        largest = max((job.program.instructions for job in jobs if job.program), default=0)
        send = partial(self._send, self._limits.deadline * max(1, largest / _DEADLINE_INSTRUCTIONS))
        while True:
            if self._closed:
                raise PasslabError("the sandbox is closed")
            process = self._process = self._process or Process(self._limits.toolchains)
            try:
                return [Outcome(*fields) for fields in ship(jobs, send)]
            except DiedError as death:
                self._discard()
                if not process.ready and not death.from_outside:
                    raise PasslabError(f"a sandbox {death.cause} while starting: run `passlab doctor`") from None
                kills += death.from_outside
                if death.from_outside and kills < _KILLS_PER_JOB:
                    continue
                crashes += 1
                if self._blame(jobs, process.ledger, death.cause) and crashes < _CRASHES_PER_JOB:
                    continue
                if len(jobs) == 1:
                    return [Outcome(None, f"{DEATH} {death.cause}")]
                return [outcome for job in jobs for outcome in self.run([job])]

    def _send(self, deadline: float, shipment: Shipment) -> Any:
        process = self._process
        if process is None:
            raise PasslabError("the sandbox is closed")
        try:
            if not process.ready:
                process.exchange((self._limits.memory_mb, self._crashes), _START_SECONDS)
                process.ready = True
            reply = process.exchange(shipment, deadline)
        except KeyboardInterrupt:
            self._discard()  # its reply would be taken for the next request's
            raise
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _blame[T](self, jobs: Sequence[Job[T]], ledger: Ledger, cause: str) -> bool:
        """Notes the pass that was running when the process died. False if no pass was running."""
        if ledger.action == IDLE or not (program := jobs[ledger.job].program):
            return False
        if len(self._crashes) >= _CRASHES_KEPT:
            del self._crashes[next(iter(self._crashes))]
        self._crashes[program.digest, ledger.key, ledger.action] = cause
        return True

    def _discard(self) -> None:
        process = self._process
        self._process = None
        if process:
            process.stop()

    def close(self) -> None:
        self._closed = True
        self._discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
