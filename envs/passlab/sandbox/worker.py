"""The inside of a sandbox: a process that runs the jobs that its parent sends."""

import functools
import os
import pickle
import resource
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

from passlab.compilers.jobs import IN_PROCESS, Job
from passlab.compilers.ledger import Ledger
from passlab.compilers.toolchains import Toolchain, find_toolchain
from passlab.compilers.workspace import Workspace
from passlab.errors import PasslabError
from passlab.sandbox.channel import Channel
from passlab.sandbox.shipments import Missing, ProgramStore
from passlab.system.clock import cpu_seconds

_PROGRAM_MEGABYTES = 24
_AWAKE_SECONDS = 3e-4


def _die_with(parent: int) -> None:
    # Not PR_SET_PDEATHSIG: that fires when the parent's *thread* ends. LLVM runs without the GIL, so this
    # thread acts even while a pass hangs.
    while os.getppid() == parent:
        time.sleep(0.25)
    os.killpg(0, signal.SIGKILL)


@functools.cache
def _loaded(name: str, sandbox: str) -> Toolchain:
    toolchain = find_toolchain(name, sandbox)
    toolchain.warm_up()
    return toolchain


def _prepare(job: Job[Any], workspace: Workspace) -> Callable[[], Any]:
    """The job as a plain function. Loading its toolchain is done here, and so is not part of its cost."""
    program = job.program
    if program is None:
        return job.task
    workspace.ledger.starting = True
    try:
        toolchain = _loaded(program.toolchain, job.setup.sandbox)
    finally:
        workspace.ledger.starting = False
    key = program.digest, job.setup[:-1]  # without the owner
    return lambda: job.task(workspace.graph(key, lambda: toolchain.graph(program, job.setup, workspace)))


def _run(index: int, job: Job[Any], workspace: Workspace) -> tuple[Any, ...]:
    """The fields of the job's `Outcome`."""
    ledger = workspace.ledger
    ledger.job = index
    ledger.pass_seconds = 0
    workspace.lanes[job.lane] = time.monotonic()
    workspace.owner = job.setup.owner
    workspace.new_steps = []
    task = _prepare(job, workspace)
    ledger.beats += 1
    began = cpu_seconds()
    passes = ledger.passes
    value = None
    error = ""
    try:
        value = task()
    except PasslabError as failure:
        error = str(failure)
    except MemoryError:
        error = "ran out of memory"
    return value, error, cpu_seconds() - began, ledger.passes - passes, workspace.new_steps


def serve(channel: Channel, ledger: Ledger) -> None:
    megabytes, crashes = channel.receive()
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    limit = megabytes << 20 if hard == resource.RLIM_INFINITY else min(megabytes << 20, hard)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    workspace = Workspace(ledger, crashes)
    store = ProgramStore(_PROGRAM_MEGABYTES)
    channel.send(None)
    while True:
        channel.stay_awake(_AWAKE_SECONDS)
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
    parent, descriptor, ledger = map(int, sys.argv[1:4])
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
    for name in sys.argv[4:]:
        _loaded(name, IN_PROCESS)
    try:
        serve(Channel(socket.socket(fileno=descriptor)), Ledger.attach(ledger))
    except EOFError, ConnectionError:
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
