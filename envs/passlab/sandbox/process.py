"""The parent's side of a sandbox process: starting it, talking to it, and finding out why it died."""

import contextlib
import math
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Sequence
from importlib import metadata
from typing import Any

from passlab import paths
from passlab.compilers.ledger import IDLE, Ledger
from passlab.compilers.toolchains import find_toolchain
from passlab.sandbox.channel import Channel
from passlab.system.memory_files import memory_file

_LOG_BYTES = 1 << 20
_AWAKE_SECONDS = 1e-3


class DiedError(Exception):
    def __init__(self, cause: str, from_outside: bool = False) -> None:
        self.cause = cause
        self.from_outside = from_outside


class Process:
    def __init__(self, toolchains: Sequence[str]) -> None:
        for name in toolchains:
            find_toolchain(name).install()
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        weakref.finalize(self, ours.close)
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "PASSLAB_CACHE": str(paths.cache()),
            # By version, since Numba does not notice when a kernel's callee in another file has changed.
            "NUMBA_CACHE_DIR": str(paths.cache() / "numba" / metadata.version("passlab")),
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }
        with theirs, memory_file() as shared:
            self.ledger = Ledger.attach(shared.fileno())
            self.ledger.action = IDLE
            descriptors = theirs.fileno(), shared.fileno()
            self._child = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "passlab.sandbox.worker",
                    *map(str, (os.getpid(), *descriptors)),
                    *toolchains,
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
            if threading.active_count() == 1:  # Other threads would be kept from the interpreter's lock.
                self._channel.stay_awake(_AWAKE_SECONDS)
            self._wait(deadline)
            reply = self._channel.receive_bytes()
        except EOFError, OSError:
            raise self._post_mortem() from None
        if self._log.seek(0, os.SEEK_END) > _LOG_BYTES:
            self._log.truncate(0)
        return pickle.loads(reply)

    def _cpu_seconds(self) -> float:
        import psutil

        try:
            return float(sum(psutil.Process(self.pid).cpu_times()[:2]))
        except psutil.NoSuchProcess:  # close() has ended it from another thread
            raise EOFError from None

    def _wait(self, deadline: float) -> None:
        """Waits for a reply. Raises DiedError if the process makes no progress for too long."""
        ledger = self.ledger
        beats = ledger.beats
        since = time.monotonic()
        cpu_since = math.inf
        while not self._channel.has_message(min(deadline * 250, 500)):
            if beats != ledger.beats or ledger.starting:
                beats = ledger.beats
                since = time.monotonic()
                cpu_since = math.inf
            elif time.monotonic() - since >= deadline:
                raise DiedError(f"ran past the deadline of {deadline:g} s")
            elif ledger.pass_seconds and ledger.action != IDLE:
                cpu_since = min(cpu_since, self._cpu_seconds())
                if self._cpu_seconds() - cpu_since >= ledger.pass_seconds:
                    raise DiedError(f"ran for more than {ledger.pass_seconds} CPU s")

    def _post_mortem(self) -> DiedError:
        with contextlib.suppress(ChildProcessError):  # close() may have reaped it from another thread
            os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
        self.stop()
        status = self._child.returncode
        if status in (None, -signal.SIGKILL, -signal.SIGTERM):
            return DiedError("was killed, perhaps for lack of memory", from_outside=True)
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 2000))
        last = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        if "bad_alloc" in last or "out of memory" in last:
            return DiedError("ran out of memory")
        if status < 0:
            return DiedError(f"crashed with {signal.Signals(-status).name}")
        return DiedError(f"stopped with: {last}")


def _kill(child: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:  # and not a forked copy of it
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
