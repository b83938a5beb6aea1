"""Runs one call's jobs on a pool's hosts, while hosts come, go and fall behind."""

import math
import pickle
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from passlab.cluster.directory import HostDirectory, Hosts
from passlab.cluster.hosts import Packer
from passlab.compilers.jobs import DEATH, Job, Outcome
from passlab.sandbox.placement import Affinity, JobQueues
from passlab.sandbox.shipments import Missing, pack

_POLL_SECONDS = 0.2
_JOBS_PER_SANDBOX = 2.2
"""How well a host is kept supplied. More would hide the round trip, but could not go to a host that is free sooner."""
_LEAST_OVERDUE_SECONDS = 1.0
_DEATHS_TO_SEND_ALONE = 2
_DEATHS_TO_GIVE_UP = 6


@dataclass(eq=False)
class _Chunk:
    """Jobs that go to a host in one request."""

    host: str
    indices: list[int]
    sent_at: float = field(default_factory=time.monotonic)
    digests: set[str] = field(default_factory=set)
    """The programs that the host has asked for, which are sent along."""
    copied: bool = False
    """Whether another host has been given these jobs too."""


def _chunk_size(sandboxes: int, queued: int) -> int:
    """Many small jobs need large chunks. But a chunk is answered when its last job ends, so they shrink at the end."""
    return max(math.ceil(sandboxes / 4), queued // (3 + sandboxes // 2))


class Dispatch:
    """The state of one call to the pool."""

    def __init__(
        self, jobs: Sequence[Job[Any]], directory: HostDirectory, affinity: Affinity[str], usual_seconds: float
    ) -> None:
        """`usual_seconds` is how long a chunk is expected to take, until one of this call's has been answered."""
        self.slowest_seconds = 0.0
        self._jobs = jobs
        self._directory = directory
        self._usual_seconds = usual_seconds
        self._packer = Packer()
        self._hosts = Hosts({}, {})
        self._queues = JobQueues[str, int](affinity)
        self._unplaced = list(range(len(jobs)))
        self._sent: dict[Any, _Chunk] = {}  # by the reference of the reply
        self._outcomes: dict[int, Outcome[Any]] = {}
        self._dead_hosts: defaultdict[int, set[str]] = defaultdict(set)  # by the job that they had

    def _send(self, chunk: _Chunk) -> None:
        shipment = pack([self._jobs[index] for index in chunk.indices], chunk.digests)
        reply = self._hosts.actors[chunk.host].run.remote(*self._packer.arguments(shipment))
        self._sent[reply] = chunk

    def _place(self) -> None:
        """Queues the jobs that have no place yet. Those that need no balancing are sent at once."""
        sandboxes = [host for host, size in self._hosts.sizes.items() for _ in range(size)]
        at_once = defaultdict(list)
        balanced = []
        for index in self._unplaced:
            job = self._jobs[index]
            if index in self._outcomes:
                continue
            host = sandboxes[(index if job.lane is None else job.lane) % len(sandboxes)]
            if len(self._dead_hosts.get(index, ())) >= _DEATHS_TO_SEND_ALONE:  # so that no other job shares the blame
                self._send(_Chunk(host, [index]))
            elif job.lane is not None or len(self._hosts.sizes) == 1:
                at_once[host].append(index)
            else:
                balanced.append((job, index))
        for host, indices in at_once.items():
            self._send(_Chunk(host, indices))
        self._queues.add(balanced)
        self._unplaced = []

    def _supply_hosts(self) -> None:
        """Sends queued jobs to the hosts that have room. None gets a reserve while another has idle sandboxes."""
        chunks = Counter(chunk.host for chunk in self._sent.values())
        jobs = Counter[str]()
        for chunk in self._sent.values():
            jobs[chunk.host] += len(chunk.indices)
        for supply in (1, _JOBS_PER_SANDBOX):
            for host, size in self._hosts.sizes.items():
                # One large chunk is no reserve, since the host would be idle between its reply and the next chunk.
                while jobs[host] < supply * size or (supply > 1 and chunks[host] < 2 and self._queues.queued_for(host)):
                    if not (indices := self._queues.take(host, partial(_chunk_size, size))):
                        return
                    self._send(_Chunk(host, indices))
                    chunks[host] += 1
                    jobs[host] += len(indices)

    def _copy_overdue_chunks(self) -> None:
        busy = {chunk.host for chunk in self._sent.values()}
        idle = [host for host in self._hosts.sizes if host not in busy]
        patience = max(_LEAST_OVERDUE_SECONDS, 2 * (self.slowest_seconds or self._usual_seconds))
        for chunk in list(self._sent.values()):
            if not idle or chunk.copied or time.monotonic() - chunk.sent_at <= patience:
                continue
            if unanswered := [index for index in chunk.indices if index not in self._outcomes]:
                chunk.copied = True
                self._send(_Chunk(idle.pop(), unanswered))

    def _retry_elsewhere(self, chunk: _Chunk) -> None:
        self._directory.report_failed(chunk.host)
        for index in chunk.indices:
            self._dead_hosts[index].add(chunk.host)
            if len(self._dead_hosts[index]) < _DEATHS_TO_GIVE_UP:
                self._unplaced.append(index)
            else:
                self._outcomes.setdefault(index, Outcome(None, f"{DEATH}'s host died each time that it ran the job"))

    def _receive(self, reference: Any) -> None:
        chunk = self._sent.pop(reference)
        try:
            reply = ray.get(reference)
        except RayError as error:
            if isinstance(error, RayTaskError) and not isinstance(error.cause, RayError):
                raise error.cause from None
            self._retry_elsewhere(chunk)
            return
        if not isinstance(reply, Missing):
            self.slowest_seconds = max(self.slowest_seconds, time.monotonic() - chunk.sent_at)
            for index, fields in zip(chunk.indices, pickle.loads(reply), strict=True):
                self._outcomes.setdefault(index, Outcome(*fields))
        elif chunk.host in self._hosts.actors:
            chunk.digests |= reply.digests
            self._send(chunk)
        else:
            self._unplaced += chunk.indices

    def run(self) -> list[Outcome[Any]]:
        while len(self._outcomes) < len(self._jobs):
            if (hosts := self._directory.hosts()) is not self._hosts:
                self._hosts = hosts
                self._queues.set_workers(hosts.sizes)
            if self._unplaced:
                self._place()
            if self._queues:
                self._supply_hosts()
            else:
                self._copy_overdue_chunks()
            ready, pending = ray.wait(list(self._sent), timeout=_POLL_SECONDS)
            if ready and len(pending) > 1:
                ready += ray.wait(pending, num_returns=len(pending), timeout=0)[0]
            for reference in ready:
                self._receive(reference)
        for reference, chunk in self._sent.items():
            if chunk.copied:  # its copy was answered first
                self._directory.report_behind(chunk.host, reference)
        return [self._outcomes[index] for index in range(len(self._jobs))]
