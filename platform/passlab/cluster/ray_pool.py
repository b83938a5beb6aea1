"""A pool of sandboxes on a Ray cluster, which follows the nodes that the cluster has."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from passlab.cluster.controller import PoolController
from passlab.cluster.directory import HostDirectory
from passlab.cluster.dispatch import Dispatch
from passlab.cluster.hosts import SandboxConfig
from passlab.cluster.reservations import PREFIX
from passlab.compilers.jobs import Job, Outcome
from passlab.sandbox.placement import Affinity
from passlab.sandbox.shipments import ship

_FIRST_CHUNK_SECONDS = 10.0


class RayPool:
    """A handle that can be sent to any process of the cluster. Each process talks to the hosts directly."""

    controller: PoolController
    """Only the process that started the pool has this."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.directory = HostDirectory(name)
        self._affinity = Affinity[str]()
        self._chunk_seconds = _FIRST_CHUNK_SECONDS

    def __reduce__(self) -> tuple[Any, ...]:
        return RayPool, (self.name,)

    @property
    def size(self) -> int:
        self.directory.hosts()
        return self.directory.pool_size

    def _run_directly[T](self, jobs: Sequence[Job[T]]) -> list[Outcome[T]] | None:
        """The outcomes, or None if the jobs have to go through Ray, which also deals with a host that has failed."""
        hosts = self.directory.hosts()
        client = self.directory.direct
        if client is None:
            return None
        try:
            reply = ship(jobs, partial(client.request, still_wanted=lambda: self.directory.hosts() is hosts))
        except OSError, EOFError:
            return None
        if isinstance(reply, Exception):
            raise reply
        return [Outcome(*fields) for fields in reply]

    def run[T](self, jobs: Sequence[Job[T]]) -> list[Outcome[T]]:
        are_steps = all(job.lane is not None for job in jobs)
        if are_steps and (outcomes := self._run_directly(jobs)) is not None:
            return outcomes
        dispatch = Dispatch(jobs, self.directory, self._affinity, self._chunk_seconds)
        outcomes = dispatch.run()
        self._chunk_seconds = dispatch.slowest_seconds or self._chunk_seconds
        return outcomes


@contextmanager
def ray_pool(
    sandboxes: int | None = None, config: SandboxConfig | None = None, cores: int | None = None, reserve: bool = False
) -> Iterator[RayPool]:
    """Starts a pool on the Ray that is running. A node gets `sandboxes`, by default one for each CPU.

    The pool uses at most `cores` of the cluster's CPUs. It leaves them free in Ray's accounts, since a script's own
    trials and actors need CPUs to start, and then mostly wait for the pool. With `reserve` it holds them instead,
    shares them fairly with other pools, and asks an autoscaler for more.
    """
    pool = RayPool(PREFIX + secrets.token_hex(6))
    pool.controller = PoolController(pool.name, config or SandboxConfig(), sandboxes, cores, reserve)
    with closing(pool.controller):
        yield pool
