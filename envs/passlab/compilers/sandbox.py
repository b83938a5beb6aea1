"""A child process that runs jobs, so that a crash or a hang in LLVM costs one evaluation and no more."""

import contextlib
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from passlab import paths
from passlab.compilers.channel import Channel
from passlab.compilers.jobs import DEATH, Job, Outcome, T
from passlab.compilers.ledger import IDLE, Crash, Ledger
from passlab.compilers.shipping import Shipment, ship
from passlab.compilers.toolchain import TOOLCHAIN
from passlab.errors import PasslabError

_START_SECONDS = 300
_DEADLINE_INSTRUCTIONS = 100_000
_KILLS_PER_JOB = 3
_CRASHES_PER_JOB = 20
_CRASHES_KEPT = 10_000
_LOG_BYTES = 1 << 20


@dataclass(frozen=True)
class Limits:
    deadline: float = 60.0
    """Seconds that a pass, or any other stretch of work between two passes, may take.
    A program of more than 100,000 instructions gets more in proportion."""
    memory_mb: int = 4096
    llvm_10: bool = True
    """False for work on the current toolchain alone, which saves installing and loading LLVM 10."""


class _DiedError(Exception):
    def __init__(self, cause: str, from_outside: bool = False) -> None:
        self.cause, self.from_outside = cause, from_outside


class _Process:
    """One life of a sandbox."""

    def __init__(self, llvm_10: bool) -> None:
        if llvm_10:
            TOOLCHAIN.ensure()
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        weakref.finalize(self, ours.close)
        self._poll = select.poll()
        self._poll.register(ours, select.POLLIN)
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "PASSLAB_CACHE": str(paths.cache()),
            "NUMBA_CACHE_DIR": str(paths.cache() / "numba"),
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }
        with theirs, os.fdopen(os.memfd_create("ledger"), "rb") as shared:
            self.ledger = Ledger.attach(shared.fileno())
            self.ledger.action = IDLE
            descriptors = theirs.fileno(), shared.fileno()
            self._child = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "passlab.compilers.worker",
                    *map(str, (os.getpid(), *descriptors, int(llvm_10))),
                ],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=environment,
                pass_fds=descriptors,
                process_group=0,  # so that Ctrl-C passes it by, and its tools die with it
            )
        self.pid = self._child.pid
        self.ready = False
        self.stop = weakref.finalize(self, _kill, self._child, os.getpid())
        weakref.finalize(self, self._log.close)

    def exchange(self, message: object, deadline: float) -> Any:
        try:
            self._channel.send(message)
            beats, since = self.ledger.beats, time.monotonic()
            while not self._poll.poll(min(deadline * 250, 1000)):
                if beats != self.ledger.beats:
                    beats, since = self.ledger.beats, time.monotonic()
                elif time.monotonic() - since >= deadline:
                    raise _DiedError(f"ran past the deadline of {deadline:g} s")
            reply = self._channel.receive_bytes()
        except (EOFError, OSError):
            raise self._post_mortem() from None
        if self._log.seek(0, os.SEEK_END) > _LOG_BYTES:
            self._log.truncate(0)
        return pickle.loads(reply)

    def _post_mortem(self) -> _DiedError:
        with contextlib.suppress(ChildProcessError):  # close() may have reaped it from another thread
            os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
        self.stop()
        status = self._child.returncode
        if status in (None, -signal.SIGKILL, -signal.SIGTERM):
            return _DiedError("was killed, perhaps for lack of memory", from_outside=True)
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 2000))
        last = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        if "bad_alloc" in last or "out of memory" in last:
            return _DiedError("ran out of memory")
        if status < 0:
            return _DiedError(f"crashed with {signal.Signals(-status).name}")
        return _DiedError(f"stopped with: {last}")


def _kill(child: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() == owner:  # and not a forked copy of it
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


class Sandbox:
    """A pool of one, for one thread at a time. It restarts itself, and dies with its parent.

    When a pass kills the process, the job is run again, and this time that pass raises PassError.
    """

    size = 1

    def __init__(self, limits: Limits | None = None) -> None:
        self._limits = limits or Limits()
        self._crashes: dict[Crash, str] = {}
        self._process: _Process | None = _Process(self._limits.llvm_10)
        self._closed = False

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def run(self, jobs: Sequence[Job[T]]) -> list[Outcome[T]]:
        kills = crashes = 0
        largest = max((job.program.instructions for job in jobs if job.program), default=0)
        send = partial(self._send, self._limits.deadline * max(1, largest / _DEADLINE_INSTRUCTIONS))
        while True:
            if self._closed:
                raise PasslabError("the sandbox is closed")
            process = self._process = self._process or _Process(self._limits.llvm_10)
            try:
                return [Outcome(*fields) for fields in ship(jobs, send)]
            except _DiedError as death:
                self._discard()
                if not process.ready and not death.from_outside:
                    raise PasslabError(f"a sandbox {death.cause} while starting: run `passlab doctor`") from None
                if death.from_outside and (kills := kills + 1) < _KILLS_PER_JOB:
                    continue
                if self._blame(jobs, process.ledger, death.cause) and (crashes := crashes + 1) < _CRASHES_PER_JOB:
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

    def _blame(self, jobs: Sequence[Job[T]], ledger: Ledger, cause: str) -> bool:
        """Notes the pass that was running, if one was."""
        if ledger.action == IDLE or not (program := jobs[ledger.job].program):
            return False
        if len(self._crashes) >= _CRASHES_KEPT:
            del self._crashes[next(iter(self._crashes))]
        self._crashes[program.digest, ledger.key, ledger.action] = cause
        return True

    def _discard(self) -> None:
        process, self._process = self._process, None
        if process:
            process.stop()

    def close(self) -> None:
        self._closed = True
        self._discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
