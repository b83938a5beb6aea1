"""The inside of a sandbox: a process that runs the jobs that its parent sends."""

import os
import pickle
import resource
import signal
import socket
import sys
import threading
import time
import traceback
from typing import Any

from passlab.compilers.jobs import Job
from passlab.compilers.ledger import Ledger
from passlab.compilers.workspace import Workspace
from passlab.errors import PasslabError
from passlab.sandbox.channel import Channel
from passlab.sandbox.shipments import Missing, ProgramStore
from passlab.system.clock import cpu_seconds

_PROGRAM_MEGABYTES = 24


def _die_with(parent: int) -> None:
    # Not PR_SET_PDEATHSIG: that fires when the parent's *thread* ends. LLVM runs without the GIL, so this
    # thread acts even while a pass hangs.
    while os.getppid() == parent:
        time.sleep(0.25)
    os.killpg(0, signal.SIGKILL)


def _run(index: int, job: Job[Any], workspace: Workspace) -> tuple[Any, str, float, int]:
    ledger = workspace.ledger
    workspace.lanes[job.lane] = time.monotonic()
    ledger.job = index
    ledger.beats += 1
    began, passes = cpu_seconds(), ledger.passes
    value, error = None, ""
    try:
        value = job.task(workspace.graph(job.program, job.setup)) if job.program else job.task()
    except PasslabError as failure:
        error = str(failure)
    except MemoryError:
        error = "ran out of memory"
    return value, error, cpu_seconds() - began, ledger.passes - passes


def _warm_up() -> None:
    """Compiles the kernels, or loads them from Numba's cache, before any deadline runs."""
    from passlab.compilers.llvm10.module import LlvmModule

    empty = LlvmModule(b"")
    empty.features()
    empty.fingerprint()


def serve(channel: Channel, ledger: Ledger) -> None:
    megabytes, crashes = channel.receive()
    resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    workspace, store = Workspace(ledger, crashes), ProgramStore(_PROGRAM_MEGABYTES)
    channel.send(None)
    while True:
        message = channel.receive_bytes()
        try:
            jobs = store.unpack(pickle.loads(message))
            if isinstance(jobs, Missing):
                channel.send(jobs)
                continue
            channel.send([_run(index, job, workspace) for index, job in enumerate(jobs)])
        except Exception:
            channel.send(RuntimeError(f"a job raised an error in its sandbox:\n{traceback.format_exc()}"))


def main() -> None:
    parent, descriptor, ledger, llvm_10 = map(int, sys.argv[1:])
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
    if llvm_10:
        _warm_up()
    try:
        serve(Channel(socket.socket(fileno=descriptor)), Ledger.attach(ledger))
    except (EOFError, ConnectionError):
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
