"""Reports the progress of long work. Nothing is shown unless a listener is added, as the command line does."""

import time
from collections.abc import Callable, Iterator, Sequence

_PART_SECONDS = 2.0

listeners: list[Callable[[str, int, int], None]] = []
"""Each is called with the work's title, the number of items that are done, and their total."""


def report(title: str, done: int, total: int) -> None:
    for listener in listeners:
        listener(title, done, total)


def in_parts[T](title: str, items: Sequence[T], first: int, before: int = 0, total: int = 0) -> Iterator[Sequence[T]]:
    """Yields the items in parts, and reports progress after each part.

    A pool idles while it waits for a part's last job, so parts grow from `first` items until one takes a few seconds.
    If the items belong to a larger work, `total` is its size and `before` is how much of it was done earlier.
    """
    total = total or len(items)
    done = 0
    size = first
    report(title, before, total)
    while part := items[done : done + size]:
        began = time.monotonic()
        yield part
        done += len(part)
        report(title, before + done, total)
        if time.monotonic() - began < _PART_SECONDS:
            size *= 2
