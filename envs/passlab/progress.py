"""Long work says how far it is. Nothing is shown unless someone listens, as the command line does."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

_PART_SECONDS = 2.0

listeners: list[Callable[[str, int, int], None]] = []


def report(title: str, done: int, total: int) -> None:
    for listener in listeners:
        listener(title, done, total)


def in_parts(title: str, items: Sequence[T], first: int, before: int = 0, total: int = 0) -> Iterator[Sequence[T]]:
    """Parts of the items, reported as they are done. They grow from `first` items until one takes a few seconds,
    since each ends with the pool waiting for its last job. `before` and `total` place them in a larger work."""
    done, size = 0, first
    report(title, before, total := total or len(items))
    while part := items[done : done + size]:
        began = time.monotonic()
        yield part
        done += len(part)
        report(title, before + done, total)
        size *= 2 if time.monotonic() - began < _PART_SECONDS else 1
