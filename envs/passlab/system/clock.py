"""The CPU time that a sandbox has used, and the time that a process has spent starting up."""

import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager

_added = 0.0
_start_up = {"seconds": 0.0, "cpu_seconds": 0.0}


def cpu_seconds() -> float:
    """The time used by this process and by the tools that it has run, plus whatever was given to `add`."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime + _added


def add(seconds: float) -> None:
    """Counts work that was done elsewhere, or earlier."""
    global _added
    _added += seconds


@contextmanager
def waiting() -> Iterator[None]:
    """Counts a wait for a long-lived process, whose own time the kernel would only report at its end."""
    began = time.perf_counter()
    try:
        yield
    finally:
        add(time.perf_counter() - began)


def working_time() -> dict[str, float]:
    """This process's wall and CPU clocks, which stand still during start-up."""
    return {
        "seconds": time.monotonic() - _start_up["seconds"],
        "cpu_seconds": time.process_time() - _start_up["cpu_seconds"],
    }


@contextmanager
def starting_up() -> Iterator[None]:
    """Marks imports and compilation that only a process's first trial would pay for. No trial is charged for them."""
    before = working_time()
    try:
        yield
    finally:
        for name, value in working_time().items():
            _start_up[name] += value - before[name]
