"""A cluster's sandboxes: one Ray actor on each node, shared by all of a sweep's trials."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from passlab.compilers.jobs import Job, Outcome, T
from passlab.compilers.local_pool import LocalPool
from passlab.compilers.placement import Placement
from passlab.compilers.sandbox import Limits
from passlab.compilers.setups import SetupConfig
from passlab.compilers.shipping import Missing, ProgramStore, Shipment, ship

_PROGRAM_MEGABYTES = 512
_CONCURRENT_REQUESTS = 256


class Host:
    """The actor. Each request waits in a thread of its own while the node's sandboxes work."""

    def __init__(self, size: int, limits: Limits, sandbox_kinds: Sequence[str]) -> None:
        for kind in sandbox_kinds:
            SetupConfig.parse({"sandbox": kind}).prepare()
        self._pool = LocalPool(size, limits)
        self._store, self._lock = ProgramStore(_PROGRAM_MEGABYTES), threading.Lock()

    def run(self, shipment: Shipment) -> list[tuple[Any, ...]] | Missing:
        with self._lock:
            jobs = self._store.unpack(shipment)
        return jobs if isinstance(jobs, Missing) else [tuple(outcome) for outcome in self._pool.run(jobs)]


class RayPool:
    """A handle on the hosts, which can be sent to any process of the cluster."""

    def __init__(self, hosts: Sequence[Any], sizes: Sequence[int]) -> None:
        self.hosts, self.size = hosts, sum(sizes)
        self._placement = Placement(sizes)

    def run(self, jobs: Sequence[Job[T]]) -> list[Outcome[T]]:
        if len(self.hosts) == 1:
            return _run_on(self.hosts[0], jobs)
        shares = self._placement.share(jobs)
        with ThreadPoolExecutor(len(self.hosts)) as threads:
            replies = threads.map(_run_on, self.hosts, [[jobs[index] for index in share] for share in shares])
            done = {
                i: o for share, reply in zip(shares, replies, strict=True) for i, o in zip(share, reply, strict=True)
            }
        return [done[index] for index in range(len(jobs))]


def _run_on(host: Any, jobs: Sequence[Job[T]]) -> list[Outcome[T]]:
    replies = ship(jobs, lambda shipment: ray.get(host.run.remote(shipment))) if jobs else []
    return [Outcome(*fields) for fields in replies]


@contextmanager
def ray_pool(
    sandboxes: int | None = None, limits: Limits | None = None, sandbox_kinds: Sequence[str] = ()
) -> Iterator[RayPool]:
    """Starts `sandboxes` on each node that has CPUs; by default, one for each CPU. Ray must be running."""
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    sizes = [sandboxes or max(1, int(node["Resources"]["CPU"])) for node in nodes]
    # A host reserves no CPU: on a small machine, a pool that held them all would starve the trials.
    actor: Any = ray.remote(Host)
    options = {"num_cpus": 0, "max_concurrency": _CONCURRENT_REQUESTS, "max_restarts": -1, "max_task_retries": 3}
    hosts = [
        actor.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True), **options).remote(
            size, limits or Limits(), sandbox_kinds
        )
        for node, size in zip(nodes, sizes, strict=True)
    ]
    try:
        yield RayPool(hosts, sizes)
    finally:
        for host in hosts:
            ray.kill(host)
