"""One machine's sandboxes, shared by any number of threads."""

import math
import os
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from passlab.compilers.jobs import Job, Outcome, T
from passlab.compilers.placement import Placement
from passlab.compilers.sandbox import Limits, Sandbox
from passlab.errors import PasslabError


def core_count(most: float = math.inf) -> int:
    """The cores that this process may use, which in a container can be far fewer than it sees."""
    with suppress(OSError, ValueError):  # no cgroup, or no quota
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        most = min(most, math.ceil(int(quota) / int(period)))
    return int(max(1, min(most, len(os.sched_getaffinity(0)))))


class _Batch(NamedTuple):
    jobs: list[Job[Any]]
    future: "Future[list[Outcome[Any]]]"


class LocalPool:
    """Each sandbox runs its own programs' jobs, largest first, then takes the smallest from the others."""

    def __init__(self, size: int | None = None, limits: Limits | None = None) -> None:
        self.sandboxes = [Sandbox(limits) for _ in range(size or core_count())]
        self.size = len(self.sandboxes)
        self._placement = Placement([1] * self.size)
        self._lanes: list[deque[_Batch]] = [deque() for _ in self.sandboxes]
        self._queues: list[deque[_Batch]] = [deque() for _ in self.sandboxes]
        self._changed = threading.Condition()
        self._closed = False
        for index in range(self.size):
            threading.Thread(target=self._serve, args=(index,), daemon=True).start()

    def run(self, jobs: Sequence[Job[T]]) -> list[Outcome[T]]:
        submitted: list[tuple[list[int], Future[list[Outcome[T]]]]] = []
        with self._changed:
            if self._closed:
                raise PasslabError("the pool is closed")
            for sandbox, indices in enumerate(self._placement.share(jobs)):
                in_lanes = [index for index in indices if jobs[index].lane is not None]
                groups = [(self._lanes, in_lanes)] if in_lanes else []
                groups += [(self._queues, [index]) for index in indices if jobs[index].lane is None]
                for queues, group in groups:
                    queues[sandbox].append(batch := _Batch([jobs[index] for index in group], Future()))
                    submitted.append((group, batch.future))
            self._changed.notify_all()
        try:
            # The last to finish are waited for first, so that this thread is woken seldom.
            done = {i: o for group, future in reversed(submitted) for i, o in zip(group, future.result(), strict=True)}
        finally:
            for _, future in submitted:
                future.cancel()
        return [done[index] for index in range(len(jobs))]

    def _next(self, index: int) -> _Batch | None:
        with self._changed:
            while True:
                # A lane's caller waits on every step, so lanes go first.
                if own := self._lanes[index] or self._queues[index]:
                    return own.popleft()
                if longest := max(self._queues, key=len):
                    return longest.pop()
                if self._closed:
                    return None
                self._changed.wait()

    def _serve(self, index: int) -> None:
        while batch := self._next(index):
            if batch.future.set_running_or_notify_cancel():
                try:
                    batch.future.set_result(self.sandboxes[index].run(batch.jobs))
                except Exception as error:
                    batch.future.set_exception(error)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for sandbox in self.sandboxes:
            sandbox.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
