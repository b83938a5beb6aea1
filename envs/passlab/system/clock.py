"""The CPU time that a sandbox has used."""

import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager

_elsewhere = 0.0


def cpu_seconds() -> float:
    """In this process, in the tools that it has run, and in those that it has waited on."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime + _elsewhere


@contextmanager
def waiting() -> Iterator[None]:
    """Counts a wait for a long-lived process, whose own time the kernel would only report at its end."""
    global _elsewhere
    began = time.perf_counter()
    try:
        yield
    finally:
        _elsewhere += time.perf_counter() - began
