"""Starts, resizes and stops a pool's hosts as nodes come and go, and publishes which hosts are ready."""

import itertools
import logging
import math
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import ray
from ray.exceptions import ActorDiedError, RayError, RuntimeEnvSetupError

from passlab.cluster.directory import PoolStatus
from passlab.cluster.hosts import MOST_SANDBOXES, Load, SandboxConfig, start_host
from passlab.cluster.reservations import CpuReservations

_TICK_SECONDS = 0.5
_STARTING_TICK_SECONDS = 0.05
_IDLE_SECONDS = 60
_FAILED_STARTS = 3
_WARNING_SECONDS = 30

logger = logging.getLogger(__name__)

_Slot = tuple[str, int]
"""A node's id, and the number of a host on that node."""


class Usage(NamedTuple):
    """The pool's present number of sandboxes, and their time since it started: that spent on jobs, and all of it."""

    sandboxes: int = 0
    busy_seconds: float = 0.0
    sandbox_seconds: float = 0.0


@dataclass
class _HostHandle:
    name: str
    actor: Any
    next_load: Any
    """The reference of the report that the host has been asked for."""
    load: Load | None = None
    """Its latest report. A host that has none is still starting."""


class PoolController:
    """A thread of the process that owns the pool. `ray_pool` describes the arguments."""

    def __init__(
        self, pool: str, config: SandboxConfig, per_node: int | None, most_cores: int | None, reserve: bool
    ) -> None:
        self.usage = Usage()
        self._pool = pool
        self._config = config
        self._per_node = per_node
        self._most_cores = most_cores or sys.maxsize
        self._reserve = reserve
        self._reservations = CpuReservations(pool)
        self._cores = Counter[str]()  # that the pool uses, by node
        self._hosts: dict[_Slot, _HostHandle] = {}
        self._host_numbers = itertools.count()
        self._failed_starts: list[str] = []
        self._last_busy = time.monotonic()
        self._last_overloaded = -math.inf
        self._warn_at = time.monotonic() + _WARNING_SECONDS
        self._status = PoolStatus({}, 0)
        self._status.publish(pool)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _choose_cores(self, nodes: Counter[str], now: float) -> Counter[str]:
        """How many of each node's cores to use: all of them while there is work, and one after a time without any."""
        wanted = 1 if now - self._last_busy > _IDLE_SECONDS else max(nodes.total(), 1)
        if not self._reserve and nodes.total():
            self._reservations.close()  # a cluster that had no CPU was asked for one
            return Counter(itertools.islice(nodes.elements(), min(wanted, self._most_cores)))
        if now - self._last_overloaded < _IDLE_SECONDS:  # jobs have had to wait, so an autoscaler is asked for more
            wanted = max(wanted, 2 * self._cores.total())
        return self._reservations.adjust(min(wanted, self._most_cores))

    def _host_sizes(self, nodes: Counter[str]) -> dict[_Slot, int]:
        sizes: dict[_Slot, int] = {}
        for node, cores in (self._cores & nodes).items():
            sandboxes = math.ceil(self._per_node * cores / nodes[node]) if self._per_node else cores
            hosts = math.ceil(sandboxes / MOST_SANDBOXES)
            sizes |= {(node, number): (sandboxes + number) // hosts for number in range(hosts)}
        return sizes

    def _poll_host(self, slot: _Slot, size: int) -> None:
        """Starts the host if need be, takes its report if one is ready, and asks it to have `size` sandboxes."""
        if slot not in self._hosts:
            name = f"host-{next(self._host_numbers)}"
            actor = start_host(name, self._pool, slot[0], size, self._config)
            self._hosts[slot] = _HostHandle(name, actor, actor.report_and_resize.remote(size))
        host = self._hosts[slot]
        if not ray.wait([host.next_load], timeout=0)[0]:
            return
        try:
            host.load = load = ray.get(host.next_load)
        except RayError as error:
            failed_in_init = isinstance(error, ActorDiedError) and error.actor_init_failed
            if failed_in_init or isinstance(error, RuntimeEnvSetupError):
                self._failed_starts.append(str(error).strip().splitlines()[-1])
                if len(self._failed_starts) == 1:
                    logger.warning("a node could not start its sandboxes: %s", self._failed_starts[0])
            ray.kill(self._hosts.pop(slot).actor)
            return
        host.next_load = host.actor.report_and_resize.remote(size)
        self.usage = self.usage._replace(
            busy_seconds=self.usage.busy_seconds + load.busy_seconds,
            sandbox_seconds=self.usage.sandbox_seconds + load.sandbox_seconds,
        )

    def _tick(self) -> None:
        now = time.monotonic()
        nodes = Counter({n["NodeID"]: int(n["Resources"].get("CPU", 0)) for n in ray.nodes() if n["Alive"]})
        self._cores = self._choose_cores(nodes, now)
        sizes = self._host_sizes(nodes)
        for slot in self._hosts.keys() - sizes.keys():
            ray.kill(self._hosts.pop(slot).actor)
        for slot, size in sizes.items():
            self._poll_host(slot, size)

        loads = {host.name: host.load for host in self._hosts.values() if host.load}
        self.usage = self.usage._replace(sandboxes=sum(load.size for load in loads.values()))
        jobs = sum(load.peak for load in loads.values())
        if jobs or not loads:
            self._last_busy = now
        if jobs > self.usage.sandboxes:
            self._last_overloaded = now
        if sizes:
            self._warn_at = now + _WARNING_SECONDS
        elif now > self._warn_at:
            logger.warning("waiting for the cluster to have a free CPU")
            self._warn_at = now + 10 * _WARNING_SECONDS
        if loads:  # while any host works, failed starts are not fatal
            del self._failed_starts[1:]

        status = PoolStatus(
            hosts={name: load.size for name, load in loads.items()},
            size=self._status.size if now - self._last_busy > _IDLE_SECONDS else sum(sizes.values()),
        )
        if len(loads) == 1:
            [(node, load)] = ((slot[0], host.load) for slot, host in self._hosts.items() if host.load)
            status = status._replace(node=node, socket=load.socket)
        if len(self._failed_starts) >= _FAILED_STARTS:
            status = status._replace(error=f"no node can start sandboxes: {self._failed_starts[-1]}")
        if status != self._status:
            status.publish(self._pool)
            self._status = status

    def _serve(self) -> None:
        try:
            while not self._closing.is_set():
                self._tick()
                self._closing.wait(_TICK_SECONDS if self._status.hosts else _STARTING_TICK_SECONDS)
        except Exception as error:  # the pool's users would otherwise wait for ever
            PoolStatus({}, 0, f"the pool has lost its cluster: {error!r}").publish(self._pool)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        for host in self._hosts.values():
            ray.kill(host.actor)
        self._reservations.close()
        PoolStatus.withdraw(self._pool)
