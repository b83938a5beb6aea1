"""Decides which worker runs which job. A worker is a sandbox in `LocalPool`, and a host in the cluster's pool."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from cachetools import LRUCache

from passlab.compilers.jobs import Job

_SLACK = 1.1
"""A worker may get this multiple of its fair share, for the sake of programs that it already has."""
_FAR_LARGER_FOR_A_SANDBOX = 2.0
_FAR_LARGER_FOR_A_HOST = 1.5


class Affinity[Worker]:
    """Remembers which workers have had each program, and so have its graph. Threads may share one."""

    def __init__(self) -> None:
        self._workers: LRUCache[str, list[Worker]] = LRUCache(100_000)
        self._lock = threading.Lock()

    def workers_of(self, digest: str) -> list[Worker]:
        with self._lock:
            return self._workers.setdefault(digest, [])


class _Entry[Ticket](NamedTuple):
    size: float
    digest: str
    batch: int
    ticket: Ticket


class JobQueues[Worker, Ticket]:
    """A queue of jobs for each worker, largest first. A worker whose own queue is empty steals from the longest.

    The caller gives a ticket with each job, and gets it back when a worker takes the job. It does its own locking.
    """

    def __init__(self, affinity: Affinity[Worker]) -> None:
        self._affinity = affinity
        self._capacities: Mapping[Worker, int] = {}
        self._queues: dict[Worker, deque[_Entry[Ticket]]] = {}
        self._batch = 0

    def __len__(self) -> int:
        return sum(map(len, self._queues.values()))

    def queued_for(self, worker: Worker) -> int:
        return len(self._queues[worker])

    def set_workers(self, capacities: Mapping[Worker, int]) -> None:
        """Gives each worker's number of sandboxes, and shares out again the jobs that are waiting."""
        waiting = [entry for queue in self._queues.values() for entry in queue]
        self._capacities = capacities
        self._queues = {worker: deque() for worker in capacities}
        self._share(waiting)

    def add(self, jobs: Iterable[tuple[Job[Any], Ticket]]) -> None:
        self._batch += 1
        self._share([_Entry(job.size, job.program.digest if job.program else "", self._batch, t) for job, t in jobs])

    def _share(self, entries: list[_Entry[Ticket]]) -> None:
        """Queues each job where its program has been before unless that worker is full, or else on the emptiest."""
        capacities = self._capacities
        loads = dict.fromkeys(capacities, 0.0)
        full = _SLACK * sum(entry.size for entry in entries) / sum(capacities.values())
        for entry in sorted(entries, key=lambda entry: -entry.size):
            familiar = self._affinity.workers_of(entry.digest) if entry.digest else []
            for worker in familiar:
                if worker in loads and (not loads[worker] or loads[worker] + entry.size / capacities[worker] <= full):
                    break
            else:
                worker = min(loads, key=loads.__getitem__)
                if worker not in familiar:
                    familiar.append(worker)
            loads[worker] += entry.size / capacities[worker]
            self._queues[worker].append(entry)

    def _most_urgent(self, worker: Worker) -> deque[_Entry[Ticket]]:
        """The worker's own queue, unless a far larger job still waits elsewhere, and would end last of all.

        A lone sandbox would have to load that job's program, so it only helps with jobs of an earlier batch.
        """
        own = self._queues[worker]
        is_lone = self._capacities[worker] == 1
        last_batch = self._batch - 1 if is_lone else self._batch
        others = (queue for queue in self._queues.values() if queue and queue[0].batch <= last_batch)
        largest = max(others, key=lambda queue: queue[0].size, default=own)
        far_larger = _FAR_LARGER_FOR_A_SANDBOX if is_lone else _FAR_LARGER_FOR_A_HOST
        return largest if not own or largest[0].size > far_larger * own[0].size else own

    def take(self, worker: Worker, how_many: Callable[[int], int] = lambda _: 1) -> list[Ticket]:
        """The worker's next jobs, or none if no job is waiting. `how_many` is given the length of their queue."""
        queue = self._most_urgent(worker)
        stealing = not queue
        if stealing:
            queue = max(self._queues.values(), key=len)
        # A lone sandbox steals the smallest job, whose program costs it the least to load.
        pop = queue.pop if stealing and self._capacities[worker] == 1 else queue.popleft
        return [pop().ticket for _ in range(min(len(queue), how_many(len(queue))))]
