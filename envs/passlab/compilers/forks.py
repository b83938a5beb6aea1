"""Calls a function in a forked process. A crash then costs far less than losing the sandbox, which stays unchanged."""

import os
import pickle
import signal
from collections.abc import Callable

from passlab.compilers.modules import PassError


def call_apart[T](function: Callable[[], T], cpu_seconds: float) -> T:
    """Raises PassError if the function raises any error, crashes, or runs for longer than `cpu_seconds`."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds)
            with os.fdopen(writing, "wb") as pipe:
                pickle.dump(function(), pipe)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        reply = pipe.read()
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise PassError("it did not finish" if status == -signal.SIGVTALRM else f"it crashed ({status})")
    value: T = pickle.loads(reply)
    return value
