"""Sees one call's jobs through a pool's hosts, while hosts come, go and fall behind."""

import math
import pickle
import time
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import ray
from ray.exceptions import RayError, RayTaskError

from passlab.cluster.hosts import Packer
from passlab.compilers.jobs import DEATH, Job, Outcome
from passlab.sandbox.shipments import Missing, pack

if TYPE_CHECKING:
    from passlab.cluster.ray_pool import Crew, RayPool

_POLL_SECONDS = 0.2
# A host is kept supplied with this many jobs for each sandbox. More would hide the round trip better, but could not
# go to another host that is free sooner.
_SUPPLY = 1.6
_LEAST_PATIENCE = 1.0
_HOSTS_LOST_PER_JOB = 6


@dataclass(eq=False)
class _Chunk:
    host: str
    indices: list[int]
    sent_at: float = field(default_factory=time.monotonic)
    digests: set[str] = field(default_factory=set)
    copied: bool = False
    """Whether another host has been given its jobs too."""


class Dispatch:
    def __init__(self, pool: "RayPool", jobs: Sequence[Job[Any]]) -> None:
        self._pool, self._jobs, self._packer = pool, jobs, Packer()
        self._unplaced = list(range(len(jobs)))
        self._queues: dict[str, deque[int]] = {}
        self._flights: dict[Any, _Chunk] = {}
        self._done: dict[int, Outcome[Any]] = {}
        self._lost: defaultdict[int, set[str]] = defaultdict(set)
        self._slowest = 0.0

    def _send(self, chunk: _Chunk) -> None:
        shipment = pack([self._jobs[index] for index in chunk.indices], chunk.digests)
        self._flights[self._crew.actors[chunk.host].run.remote(*self._packer.arguments(shipment))] = chunk

    def _place(self, crew: "Crew") -> None:
        """Shares out all that has not been sent. What needs no balancing is sent at once."""
        self._crew = crew
        queued = (index for queue in self._queues.values() for index in queue)
        left, self._unplaced, self._queues = [i for i in (*self._unplaced, *queued) if i not in self._done], [], {}
        for host, share in zip(crew.sizes, crew.share([self._jobs[index] for index in left]), strict=True):
            at_once, self._queues[host] = list[int](), deque()
            for index in (left[place] for place in share):
                settled = len(crew.sizes) == 1 or self._jobs[index].lane is not None
                # A job that has been on two hosts that died goes alone, so that its neighbours are not blamed again.
                if len(self._lost.get(index, ())) >= 2:
                    self._send(_Chunk(host, [index]))
                else:
                    (at_once if settled else self._queues[host]).append(index)
            if at_once:
                self._send(_Chunk(host, at_once))

    def _feed(self) -> None:
        """Chunks shrink as the queues do. A host that has run out takes from the longest queue."""
        chunks, jobs = Counter[str](), Counter[str]()
        for chunk in self._flights.values():
            chunks[chunk.host] += 1
            jobs[chunk.host] += len(chunk.indices)
        for supply in (1, _SUPPLY):  # no host gets a reserve while another has idle sandboxes
            for host, size in self._crew.sizes.items():
                own = self._queues[host]
                while jobs[host] < supply * size or (supply > 1 and own and chunks[host] < 2):
                    if not (queue := own or max(self._queues.values(), key=len)):
                        return
                    # Many small jobs need large chunks, but a chunk is only reported when its last job ends.
                    count = min(len(queue), max(math.ceil(size / 4), len(queue) // (3 + size // 2)))
                    self._send(_Chunk(host, [queue.popleft() for _ in range(count)]))
                    chunks[host] += 1
                    jobs[host] += count

    def _copy_stragglers(self) -> None:
        idle = [host for host in self._crew.sizes if all(chunk.host != host for chunk in self._flights.values())]
        overdue = time.monotonic() - max(_LEAST_PATIENCE, 2 * (self._slowest or self._pool.usual_seconds))
        for chunk in list(self._flights.values()):
            if not idle or chunk.copied or chunk.sent_at >= overdue:
                continue
            if left := [index for index in chunk.indices if index not in self._done]:
                chunk.copied = True
                self._send(_Chunk(idle.pop(), left))

    def _lose(self, chunk: _Chunk) -> None:
        self._pool.shun(chunk.host)
        for index in chunk.indices:
            self._lost[index].add(chunk.host)
            if len(self._lost[index]) < _HOSTS_LOST_PER_JOB:
                self._unplaced.append(index)
            else:
                self._done.setdefault(index, Outcome(None, f"{DEATH}'s host died each time that it ran the job"))

    def _receive(self, reference: Any) -> None:
        chunk = self._flights.pop(reference)
        try:
            reply = ray.get(reference)
        except RayTaskError as error:
            if not isinstance(error.cause, RayError):
                raise error.cause from None
            self._lose(chunk)
        except RayError:
            self._lose(chunk)
        else:
            if not isinstance(reply, Missing):
                self._slowest = max(self._slowest, time.monotonic() - chunk.sent_at)
                for index, fields in zip(chunk.indices, pickle.loads(reply), strict=True):
                    self._done.setdefault(index, Outcome(*fields))
            elif chunk.host in self._crew.actors:
                chunk.digests |= reply.digests
                self._send(chunk)
            else:
                self._unplaced += chunk.indices

    def run(self) -> list[Outcome[Any]]:
        while len(self._done) < len(self._jobs):
            crew = self._pool.crew()
            if self._unplaced or crew is not self._crew:
                self._place(crew)
            if any(self._queues.values()):
                self._feed()
            else:
                self._copy_stragglers()
            ready, pending = ray.wait(list(self._flights), timeout=_POLL_SECONDS)
            if ready and len(pending) > 1:
                ready += ray.wait(pending, num_returns=len(pending), timeout=0)[0]
            for reference in ready:
                self._receive(reference)
        for reference, chunk in self._flights.items():
            if chunk.copied:  # and overtaken by its copy
                self._pool.shun(chunk.host, until=reference)
        self._pool.usual_seconds = self._slowest or self._pool.usual_seconds
        return [self._done[index] for index in range(len(self._jobs))]
