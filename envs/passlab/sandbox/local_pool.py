"""One machine's sandboxes, shared by any number of threads."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

from passlab.compilers.jobs import Job, Outcome
from passlab.errors import PasslabError
from passlab.sandbox.placement import Affinity, JobQueues
from passlab.sandbox.sandbox import Limits, Sandbox
from passlab.system.cores import core_count


class _Request(NamedTuple):
    """Jobs that go to a sandbox in one round trip."""

    jobs: list[Job[Any]]
    future: Future[list[Outcome[Any]]]


@dataclass(eq=False)
class _Worker:
    sandbox: Sandbox
    wake: threading.Condition
    """Each worker has its own, on the pool's lock, so that a request wakes only the threads that it needs."""
    pinned: deque[_Request] = field(default_factory=deque)
    """The requests of this sandbox's lanes, which no other may take."""
    busy_since: float | None = None


class LocalPool:
    """Runs jobs in sandboxes, each of which is served by a thread.

    With a `size`, it starts that many at once. Without one it starts one for each of `expected_jobs`, and more as
    jobs arrive, up to one for each core. Its `size` is always the most that it will have.
    """

    def __init__(
        self,
        size: int | None = None,
        limits: Limits | None = None,
        make: Callable[[Limits | None], Sandbox] = Sandbox,
        *,
        expected_jobs: int = 1,
    ) -> None:
        self.size = size or core_count()
        self._make = partial(make, limits)
        self._workers: list[_Worker] = []
        self._queues = JobQueues[_Worker, _Request](Affinity())
        self._lock = threading.Lock()
        self._idle: set[_Worker] = set()
        self._finished_seconds = 0.0
        self._closed = False
        with self._lock:
            self._grow(size or max(expected_jobs, 1))

    @property
    def sandboxes(self) -> list[Sandbox]:
        """Those that have been started."""
        return [worker.sandbox for worker in self._workers]

    @property
    def busy_seconds(self) -> float:
        """The wall time that the sandboxes have spent on jobs, with the jobs that are still running."""
        with self._lock:
            now = time.perf_counter()
            return self._finished_seconds + sum(now - w.busy_since for w in self._workers if w.busy_since)

    def _grow(self, wanted: int, warm_up: bool = False) -> None:
        new = [
            _Worker(self._make(), threading.Condition(self._lock))
            for _ in range(len(self._workers), min(wanted, self.size))
        ]
        for worker in new:
            threading.Thread(target=self._serve, args=(worker, warm_up), daemon=True).start()
        if new:
            self._workers += new
            self._queues.set_workers(dict.fromkeys(self._workers, 1))

    def resize(self, size: int) -> None:
        """Changes the number of sandboxes at once. One that has to go first finishes the job that it is on."""
        with self._lock:
            self.size = size
            for worker in self._workers[size:]:
                self._workers[0].pinned += worker.pinned
                self._stop_clock(worker)
            del self._workers[size:]
            self._queues.set_workers(dict.fromkeys(self._workers, 1))
            self._grow(size)
            self._wake(list(self._idle))

    def _wake(self, workers: Iterable[_Worker]) -> None:
        for worker in workers:
            self._idle.discard(worker)
            worker.wake.notify()

    def _submit(self, jobs: Sequence[Job[Any]]) -> list[tuple[list[int], _Request]]:
        """Queues the jobs, and gives each request with the indices of the jobs in it."""
        lanes = defaultdict(list)
        free = []
        for index, job in enumerate(jobs):
            if job.lane is None:
                free.append(([index], _Request([job], Future())))
            else:
                lanes[job.lane % self.size].append(index)
        if len(self._workers) < self.size:
            running = sum(worker.busy_since is not None for worker in self._workers)
            self._grow(max(running + len(self._queues) + len(free), max(lanes, default=0) + 1), warm_up=True)
        pinned = []
        for place, indices in lanes.items():
            request = _Request([jobs[index] for index in indices], Future())
            self._workers[place].pinned.append(request)
            self._wake([self._workers[place]])
            pinned.append((indices, request))
        if free:
            self._queues.add((request.jobs[0], request) for _, request in free)
            # Those that were given a job come first, since they may have its program.
            self._wake(sorted(self._idle, key=self._queues.queued_for, reverse=True)[: len(self._queues)])
        # The smallest jobs end last. They are waited for first, so that the caller's thread is woken seldom.
        return sorted(free, key=lambda pair: (pair[1].jobs[0].size, -pair[0][0])) + pinned[::-1]

    def run[T](self, jobs: Sequence[Job[T]]) -> list[Outcome[T]]:
        with self._lock:
            if self._closed:
                raise PasslabError("the pool is closed")
            submitted = self._submit(jobs)
        outcomes: dict[int, Outcome[T]] = {}
        try:
            for indices, request in submitted:
                outcomes.update(zip(indices, request.future.result(), strict=True))
        except BaseException:
            for _, request in submitted:
                request.future.cancel()
            raise
        return [outcomes[index] for index in range(len(jobs))]

    def _stop_clock(self, worker: _Worker) -> None:
        if worker.busy_since:
            self._finished_seconds += time.perf_counter() - worker.busy_since
        worker.busy_since = None

    def _next_request(self, worker: _Worker) -> _Request | None:
        """Waits for work. None means that the worker is no longer needed."""
        with self._lock:
            self._stop_clock(worker)
            while worker in self._workers:
                # A lane's caller waits on every step, so lanes go first.
                if requests := [worker.pinned.popleft()] if worker.pinned else self._queues.take(worker):
                    worker.busy_since = time.perf_counter()
                    return requests[0]
                if self._closed:
                    return None
                self._idle.add(worker)
                worker.wake.wait()
        worker.sandbox.close()
        return None

    def _serve(self, worker: _Worker, warm_up: bool) -> None:
        if warm_up:  # meanwhile the others steal its jobs, so a short call never waits for a sandbox to start
            with suppress(Exception):  # its first job will fail in the same way, and report it
                worker.sandbox.run([])
        while request := self._next_request(worker):
            if request.future.set_running_or_notify_cancel():
                try:
                    request.future.set_result(worker.sandbox.run(request.jobs))
                except Exception as error:
                    request.future.set_exception(error)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._wake(list(self._idle))
        for sandbox in self.sandboxes:
            sandbox.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
