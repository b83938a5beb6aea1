"""A cluster's sandboxes, shared by all of a sweep's trials. They follow the nodes that the cluster has."""

import math
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import ray

from passlab.cluster.controller import PoolController, PoolStatus
from passlab.cluster.dispatch import Dispatch
from passlab.cluster.hosts import SandboxConfig
from passlab.cluster.reservations import PREFIX
from passlab.compilers.jobs import Job, Outcome, T
from passlab.errors import PasslabError
from passlab.sandbox.placement import Placement

_FRESH_SECONDS, _WAIT_SECONDS = 0.5, 0.05
_SHUN_SECONDS = 2.0
_FIRST_GUESS_SECONDS = 10.0


class Crew:
    """The hosts that jobs can go to."""

    def __init__(self, sizes: dict[str, int], actors: dict[str, Any]) -> None:
        self.sizes, self.actors = sizes, actors
        self._placement, self._lock = Placement(list(sizes.values())), threading.Lock()

    def share(self, jobs: Sequence[Job[Any]]) -> list[list[int]]:
        if len(self.sizes) == 1:
            return [list(range(len(jobs)))]
        with self._lock:
            return self._placement.share(jobs)


class RayPool:
    """A handle that can be sent to any process of the cluster. Each process talks to the hosts directly."""

    controller: PoolController
    """Only in the process that started the pool."""

    def __init__(self, name: str) -> None:
        self.name, self.usual_seconds = name, _FIRST_GUESS_SECONDS
        self._crew, self._read_at, self._lock = Crew({}, {}), -math.inf, threading.Lock()
        self._shunned: dict[str, tuple[float, Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return RayPool, (self.name,)

    @property
    def size(self) -> int:
        self.crew()
        return self._size

    def shun(self, host: str, until: Any = None) -> None:
        """Sends a host nothing for a moment or, given a reference that it owes, until that is ready."""
        with self._lock:
            self._shunned[host], self._read_at = (time.monotonic() + _SHUN_SECONDS, until), -math.inf

    def _refresh(self) -> None:
        status, self._read_at = PoolStatus.read(self.name), time.monotonic()
        if status.error:
            raise PasslabError(status.error)
        self._shunned = {
            host: (end, owed)
            for host, (end, owed) in self._shunned.items()
            if (end > self._read_at if owed is None else not ray.wait([owed], timeout=0)[0])
        }
        slow = {host for host, (_, owed) in self._shunned.items() if owed is not None}
        hosts = status.hosts.keys() - self._shunned.keys() or status.hosts.keys() & slow
        actors = {}
        for host in sorted(hosts):
            with suppress(ValueError):  # it has died since
                actors[host] = self._crew.actors.get(host) or ray.get_actor(host, self.name)
        if (sizes := {host: status.hosts[host] for host in actors}) != self._crew.sizes:
            self._crew = Crew(sizes, actors)
        self._size = max(status.size, 1)

    def crew(self) -> Crew:
        """Waits until there is at least one host."""
        while True:
            with self._lock:
                if not self._crew.sizes or time.monotonic() - self._read_at > _FRESH_SECONDS:
                    self._refresh()
                if self._crew.sizes:
                    return self._crew
            time.sleep(_WAIT_SECONDS)

    def run(self, jobs: Sequence[Job[T]]) -> list[Outcome[T]]:
        return Dispatch(self, jobs).run()


@contextmanager
def ray_pool(
    sandboxes: int | None = None, config: SandboxConfig | None = None, cores: int | None = None
) -> Iterator[RayPool]:
    """Ray must be running. A node gets `sandboxes`, by default one for each CPU, and the pool holds at most `cores`."""
    pool = RayPool(PREFIX + secrets.token_hex(6))
    pool.controller = PoolController(pool.name, config or SandboxConfig(), sandboxes, cores)
    try:
        yield pool
    finally:
        pool.controller.close()
