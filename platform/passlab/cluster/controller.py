"""Keeps a pool's hosts in step with its reservations as nodes come and go, and publishes where they are."""

import itertools
import json
import logging
import math
import threading
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import ray
from ray.exceptions import ActorDiedError, RayError
from ray.experimental import internal_kv

from passlab.cluster.hosts import MOST_SANDBOXES, Load, SandboxConfig, start_host
from passlab.cluster.reservations import CpuReservations

_TICK, _EAGER_TICK = 0.5, 0.05
_IDLE_SECONDS = 60
_FAILED_STARTS = 3
_COMPLAINT_SECONDS = 30

logger = logging.getLogger(__name__)


class PoolStatus(NamedTuple):
    """It is kept in Ray's key-value store, under the pool's name."""

    hosts: dict[str, int]
    """The size of each host that is ready, by its actor's name."""
    size: int
    """The sandboxes that the pool has when it is busy."""
    error: str = ""

    @classmethod
    def read(cls, pool: str) -> "PoolStatus":
        data = internal_kv._internal_kv_get(pool)
        return cls(*json.loads(data)) if data else cls({}, 0, "the pool is closed")

    def publish(self, pool: str) -> None:
        internal_kv._internal_kv_put(pool, json.dumps(self))


class Usage(NamedTuple):
    """Since the pool started."""

    sandboxes: int = 0
    busy_seconds: float = 0.0
    sandbox_seconds: float = 0.0


@dataclass
class _Post:
    name: str
    actor: Any
    asked: Any
    load: Load | None = None


class PoolController:
    """A thread of the process that owns the pool."""

    def __init__(self, pool: str, config: SandboxConfig, per_node: int | None, most_cores: int | None) -> None:
        self._pool, self._config, self._per_node, self._most = pool, config, per_node, most_cores or math.inf
        self._reservations, self._numbers, self._closing = CpuReservations(pool), itertools.count(), threading.Event()
        self._posts: dict[tuple[str, int], _Post] = {}
        self._held: Counter[str] = Counter()
        self._failures: list[str] = []
        self._ticked = self._used_at = self._staffed_at = time.monotonic()
        self._swamped_at = -math.inf
        self._status, self.usage = PoolStatus({}, 0), Usage()
        self._status.publish(pool)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _want(self, cores: int, now: float) -> int:
        """All that there is while there is work, and twice what the pool has while jobs wait for sandboxes."""
        if now - self._used_at > _IDLE_SECONDS:
            return 1
        more = 2 * self._held.total() if now - self._swamped_at < _IDLE_SECONDS else 1
        return int(min(max(cores, more, 1), self._most))

    def _sizes(self, cores: dict[str, float]) -> dict[tuple[str, int], int]:
        sizes: dict[tuple[str, int], int] = {}
        for node, held in self._held.items():
            count = math.ceil(self._per_node * held / int(cores[node])) if self._per_node and node in cores else held
            hosts = math.ceil(count / MOST_SANDBOXES) * (node in cores)
            sizes |= {(node, number): (count + number) // hosts for number in range(hosts)}
        return sizes

    def _tend(self, place: tuple[str, int], size: int) -> float:
        """The seconds that the host's sandboxes have newly worked."""
        if (post := self._posts.get(place)) is None:
            name = f"host-{next(self._numbers)}"
            actor = start_host(name, self._pool, place[0], size, self._config)
            post = self._posts[place] = _Post(name, actor, actor.tend.remote(size))
        if not ray.wait([post.asked], timeout=0)[0]:
            return 0.0
        try:
            post.load = load = ray.get(post.asked)
        except RayError as error:
            if isinstance(error, ActorDiedError) and error.actor_init_failed:
                self._failures.append(str(error).strip().splitlines()[-1])
                if len(self._failures) == 1:
                    logger.warning("a node could not start its sandboxes: %s", self._failures[0])
            ray.kill(self._posts.pop(place).actor)
            return 0.0
        post.asked = post.actor.tend.remote(size)
        return float(load.busy_seconds)

    def _tick(self) -> None:
        now, nodes = time.monotonic(), [node for node in ray.nodes() if node["Alive"]]
        cores = {node["NodeID"]: node["Resources"].get("CPU", 0) for node in nodes}
        self._held = self._reservations.settle(self._want(sum(map(int, cores.values())), now))
        sizes = self._sizes(cores)
        for place in self._posts.keys() - sizes.keys():
            ray.kill(self._posts.pop(place).actor)
        busy = sum(self._tend(place, size) for place, size in sizes.items())
        loads = {post.name: post.load for post in self._posts.values() if post.load}
        sandboxes, peak = sum(load.size for load in loads.values()), sum(load.peak for load in loads.values())
        self._used_at = now if peak or not loads else self._used_at
        self._swamped_at = now if peak > sandboxes else self._swamped_at
        self._staffed_at = now if sizes else self._staffed_at
        if now - self._staffed_at > _COMPLAINT_SECONDS:
            logger.warning("waiting for the cluster to have a free CPU")
            self._staffed_at = now + 10 * _COMPLAINT_SECONDS
        offered = self.usage.sandbox_seconds + self.usage.sandboxes * (now - self._ticked)
        self.usage, self._ticked = Usage(sandboxes, self.usage.busy_seconds + busy, offered), now
        size = self._status.size if now - self._used_at > _IDLE_SECONDS else sum(sizes.values())
        self._failures = self._failures[:1] if loads else self._failures
        error = f"no node can start sandboxes: {self._failures[-1]}" if len(self._failures) >= _FAILED_STARTS else ""
        if (status := PoolStatus({name: load.size for name, load in loads.items()}, size, error)) != self._status:
            status.publish(self._pool)
            self._status = status

    def _serve(self) -> None:
        try:
            while not self._closing.is_set():
                self._tick()
                self._closing.wait(_TICK if self._status.hosts else _EAGER_TICK)
        except Exception as error:  # or the pool's users would wait for ever
            PoolStatus({}, 0, f"the pool has lost its cluster: {error!r}").publish(self._pool)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        for post in self._posts.values():
            ray.kill(post.actor)
        self._reservations.close()
        internal_kv._internal_kv_del(self._pool)
