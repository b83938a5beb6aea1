"""The inside of a sandbox: a process that runs the jobs that its parent sends."""

import os
import pickle
import resource
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any

from passlab.compilers.clock import cpu_seconds
from passlab.compilers.jobs import Job
from passlab.compilers.ledger import Ledger
from passlab.compilers.shipping import Missing, ProgramStore
from passlab.compilers.states import Workspace
from passlab.errors import PasslabError

_PROGRAM_MEGABYTES = 24


def _die_with(parent: int) -> None:
    # Not PR_SET_PDEATHSIG: that fires when the parent's *thread* ends. LLVM runs without the GIL, so this
    # thread acts even while a pass hangs.
    while os.getppid() == parent:
        time.sleep(0.25)
    os.killpg(0, signal.SIGKILL)


def _run(job: Job[Any], workspace: Workspace) -> tuple[Any, str, float, int]:
    ledger = workspace.ledger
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


def serve(connection: Connection, ledger: Ledger) -> None:
    from passlab.compilers.llvm.module import LlvmModule

    # Compiles the kernels, or loads them from Numba's cache, before any deadline runs.
    empty = LlvmModule(b"")
    empty.features()
    empty.fingerprint()
    megabytes, crashes = connection.recv()
    resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    workspace, store = Workspace(ledger, crashes), ProgramStore(_PROGRAM_MEGABYTES)
    connection.send(None)
    while True:
        message = connection.recv_bytes()
        try:
            jobs = store.unpack(pickle.loads(message))
            outcomes = []
            for ledger.job, job in enumerate([] if isinstance(jobs, Missing) else jobs):
                outcomes.append(_run(job, workspace))
            reply = pickle.dumps(jobs if isinstance(jobs, Missing) else outcomes, pickle.HIGHEST_PROTOCOL)
        except Exception:
            reply = pickle.dumps(RuntimeError(f"a job raised an error in its sandbox:\n{traceback.format_exc()}"))
        connection.send_bytes(reply)


def main() -> None:
    parent, socket, ledger = map(int, sys.argv[1:])
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
    try:
        serve(Connection(socket), Ledger.attach(ledger))
    except (EOFError, ConnectionError):
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
