"""A pool of sandboxes on a Ray cluster, which follows the nodes that the cluster has."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from passlab.cluster.controller import PoolController
from passlab.cluster.directory import HostDirectory
from passlab.cluster.dispatch import Dispatch
from passlab.cluster.hosts import SandboxConfig
from passlab.cluster.reservations import PREFIX
from passlab.compilers.jobs import Job, Outcome, T
from passlab.sandbox.placement import Affinity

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

    def run(self, jobs: Sequence[Job[T]]) -> list[Outcome[T]]:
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
