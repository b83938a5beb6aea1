"""Tells any process of the cluster which hosts a pool has. The pool's controller publishes them."""

import json
import math
import threading
import time
from contextlib import suppress
from typing import Any, NamedTuple

import ray
from ray.experimental import internal_kv

from passlab.cluster.direct import DirectClient
from passlab.errors import PasslabError

_FRESH_SECONDS = 0.5
_WAIT_SECONDS = 0.05
_AVOID_SECONDS = 2.0


class PoolStatus(NamedTuple):
    """What the controller keeps in Ray's key-value store, under the pool's name."""

    hosts: dict[str, int]
    """The number of sandboxes of each host that is ready, by its actor's name."""
    size: int
    """The number of sandboxes that the pool has when it is busy."""
    error: str = ""
    node: str = ""
    socket: str = ""
    """If the pool has just one host, that host's node, and the path of its socket there."""

    @classmethod
    def read(cls, pool: str) -> PoolStatus:
        data = internal_kv._internal_kv_get(pool)
        return cls(*json.loads(data)) if data else cls({}, 0, "the pool is closed")

    def publish(self, pool: str) -> None:
        internal_kv._internal_kv_put(pool, json.dumps(self))

    @staticmethod
    def withdraw(pool: str) -> None:
        internal_kv._internal_kv_del(pool)


class Hosts(NamedTuple):
    """The hosts that jobs can be sent to, by name."""

    sizes: dict[str, int]
    actors: dict[str, Any]


class HostDirectory:
    """One process's cached view of a pool's hosts, without those that have just failed it or are behind."""

    def __init__(self, pool: str) -> None:
        self.pool_size = 1
        self.direct: DirectClient | None = None
        """The way to the pool's host, if it has just one and that is on this node."""
        self._pool = pool
        self._hosts = Hosts({}, {})
        self._read_at = -math.inf
        self._failed_at: dict[str, float] = {}
        self._overdue: dict[str, Any] = {}
        self._lock = threading.Lock()

    def report_failed(self, host: str) -> None:
        """Leaves a host out for a moment, in which the controller can notice that it has died."""
        with self._lock:
            self._failed_at[host] = time.monotonic()
            self._read_at = -math.inf

    def report_behind(self, host: str, reply: Any) -> None:
        """Leaves a host out until this reply of its is ready, unless there is no other host."""
        with self._lock:
            self._overdue[host] = reply
            self._read_at = -math.inf

    def _refresh(self) -> None:
        status = PoolStatus.read(self._pool)
        if status.error:
            raise PasslabError(status.error)
        self._read_at = time.monotonic()
        self._failed_at = {host: at for host, at in self._failed_at.items() if self._read_at - at < _AVOID_SECONDS}
        self._overdue = {host: reply for host, reply in self._overdue.items() if not ray.wait([reply], timeout=0)[0]}
        alive = status.hosts.keys() - self._failed_at.keys()
        actors = {}
        for host in sorted(alive - self._overdue.keys() or alive):
            with suppress(ValueError):  # it has died since the status was published
                actors[host] = self._hosts.actors.get(host) or ray.get_actor(host, self._pool)
        sizes = {host: status.hosts[host] for host in actors}
        if sizes != self._hosts.sizes:
            self._hosts = Hosts(sizes, actors)
        self.pool_size = max(status.size, 1)
        if not sizes or status.node != ray.get_runtime_context().get_node_id():
            self.direct = None
        elif not self.direct or self.direct.path != status.socket:
            self.direct = DirectClient(status.socket)

    def hosts(self) -> Hosts:
        """Waits until there is at least one host. The same object is returned until they change."""
        while True:
            with self._lock:
                if not self._hosts.sizes or time.monotonic() - self._read_at > _FRESH_SECONDS:
                    self._refresh()
                if self._hosts.sizes:
                    return self._hosts
            time.sleep(_WAIT_SECONDS)
