"""Runs a server so that it, and everything that it starts, ends with this process, even on SIGKILL."""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import psutil

_PR_SET_CHILD_SUBREAPER = 36


@contextlib.contextmanager
def watched(command: Sequence[str], environment: Mapping[str, str], **streams: Any) -> Iterator[subprocess.Popen[str]]:
    """Runs the command under a watchdog process for the length of the block, with a TMPDIR that is removed after."""
    watchdog = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(os.getpid()), *command],
        env=environment,
        stdin=subprocess.DEVNULL,
        text=True,
        process_group=0,  # so that Ctrl-C reaches only the owner, which may still need the server
        **streams,
    )
    with watchdog:
        try:
            yield watchdog
        finally:
            watchdog.terminate()


def _watch(owner: int, command: Sequence[str]) -> int:
    """Waits until the owner or the server ends, or a signal comes, and then kills every descendant."""
    signalled = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: signalled.append(True))
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans now become this process's children
    scratch = tempfile.mkdtemp(prefix="pl", dir="/tmp")  # short, since it will hold Unix sockets
    server = subprocess.Popen(command, env=os.environ | {"TMPDIR": scratch})
    while os.getppid() == owner and not signalled and server.poll() is None:
        time.sleep(0.1)
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(descendants, timeout=0.1)
    shutil.rmtree(scratch, ignore_errors=True)
    return server.returncode or 0


if __name__ == "__main__":
    sys.exit(_watch(int(sys.argv[1]), sys.argv[2:]))
