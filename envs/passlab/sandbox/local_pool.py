"""One machine's sandboxes, shared by any number of threads."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, Self

from passlab.compilers.jobs import Job, Outcome, T
from passlab.errors import PasslabError
from passlab.sandbox.placement import Placement
from passlab.sandbox.sandbox import Limits, Sandbox
from passlab.system.cores import core_count


class _Batch(NamedTuple):
    jobs: list[Job[Any]]
    future: "Future[list[Outcome[Any]]]"
    call: int


class LocalPool:
    """Each sandbox runs its own programs' jobs, largest first, then takes the smallest from the others."""

    def __init__(
        self, size: int | None = None, limits: Limits | None = None, make: Callable[[Limits | None], Sandbox] = Sandbox
    ) -> None:
        self.sandboxes: list[Sandbox] = []
        self.busy_seconds = 0.0
        """Wall time that the sandboxes have spent on jobs, added up."""
        self._make = partial(make, limits)
        self._lanes: list[deque[_Batch]] = []
        self._queues: list[deque[_Batch]] = []
        self._changed = threading.Condition()
        self._closed, self._calls = False, 0
        self.resize(size or core_count())

    @property
    def size(self) -> int:
        return len(self.sandboxes)

    def resize(self, size: int) -> None:
        """A sandbox that has to go first finishes the job that it is on."""
        new = [self._make() for _ in range(self.size, size)]
        with self._changed:
            orphans = [batch for queue in self._lanes[size:] + self._queues[size:] for batch in queue]
            del self.sandboxes[size:], self._lanes[size:], self._queues[size:]
            for sandbox in new:
                threading.Thread(target=self._serve, args=(self.size, sandbox), daemon=True).start()
                self.sandboxes.append(sandbox)
                self._lanes.append(deque())
                self._queues.append(deque())
            self._queues[0] += orphans
            self._placement = Placement([1] * size)
            self._changed.notify_all()

    def run(self, jobs: Sequence[Job[T]]) -> list[Outcome[T]]:
        submitted: list[tuple[list[int], Future[list[Outcome[T]]]]] = []
        with self._changed:
            if self._closed:
                raise PasslabError("the pool is closed")
            self._calls += 1
            for sandbox, indices in enumerate(self._placement.share(jobs)):
                in_lanes = [index for index in indices if jobs[index].lane is not None]
                groups = [(self._lanes, in_lanes)] if in_lanes else []
                groups += [(self._queues, [index]) for index in indices if jobs[index].lane is None]
                for queues, group in groups:
                    queues[sandbox].append(batch := _Batch([jobs[index] for index in group], Future(), self._calls))
                    submitted.append((group, batch.future))
            self._changed.notify_all()
        try:
            # The last to finish are waited for first, so that this thread is woken seldom.
            done = {i: o for group, future in reversed(submitted) for i, o in zip(group, future.result(), strict=True)}
        finally:
            for _, future in submitted:
                future.cancel()
        return [done[index] for index in range(len(jobs))]

    def _overdue(self, own: deque[_Batch]) -> deque[_Batch]:
        """`own`, unless a far larger job of an earlier call still waits elsewhere, and would end last of all."""
        waiting = (queue for queue in self._queues if queue and queue[0].call < self._calls)
        largest = max(waiting, key=lambda queue: queue[0].jobs[0].size, default=own)
        return largest if not own or largest[0].jobs[0].size > 2 * own[0].jobs[0].size else own

    def _next(self, index: int, sandbox: Sandbox, worked: float) -> _Batch | None:
        with self._changed:
            self.busy_seconds += worked
            while self.sandboxes[index : index + 1] == [sandbox]:
                # A lane's caller waits on every step, so lanes go first.
                if own := self._lanes[index] or self._overdue(self._queues[index]):
                    return own.popleft()
                if longest := max(self._queues, key=len):
                    return longest.pop()
                if self._closed:
                    return None
                self._changed.wait()
        sandbox.close()
        return None

    def _serve(self, index: int, sandbox: Sandbox) -> None:
        worked = 0.0
        while batch := self._next(index, sandbox, worked):
            began = time.perf_counter()
            if batch.future.set_running_or_notify_cancel():
                try:
                    batch.future.set_result(sandbox.run(batch.jobs))
                except Exception as error:
                    batch.future.set_exception(error)
            worked = time.perf_counter() - began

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
