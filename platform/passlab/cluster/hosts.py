"""The actor that holds some of a node's sandboxes, and the form in which jobs reach it."""

import io
import pickle
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ray
from numpy.typing import NDArray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from passlab.compilers.jobs import Rows
from passlab.compilers.setups import SetupConfig
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.sandbox import Limits, Sandbox
from passlab.sandbox.shipments import Missing, ProgramStore, Shipment

MOST_SANDBOXES = 32
"""A larger node gets several hosts, since all that passes through one is serial."""
_PROGRAM_MEGABYTES = 512
_CONCURRENT_REQUESTS = 256
# Smaller arrays cost less to copy than to put in Ray's object store.
_SHARED_BYTES = 1 << 20


class SandboxConfig(NamedTuple):
    """What a pool's sandboxes are like."""

    limits: Limits = Limits()
    setups: Sequence[SetupConfig] = ()
    """What to install on a node before its sandboxes start."""
    make: Callable[[Limits | None], Sandbox] = Sandbox


class Load(NamedTuple):
    size: int
    peak: int
    """The most jobs that were there at once since the last time of asking."""
    busy_seconds: float
    """Since then too."""


class Packer:
    """Pickles shipments. The large arrays behind their `Rows` go to the object store, and so once to each node."""

    def __init__(self) -> None:
        self._stored: dict[int, Any] = {}

    def arguments(self, shipment: Shipment) -> list[Any]:
        """For `Host.run`."""
        places: dict[int, int] = {}

        def identify(value: object) -> tuple[int, int, int] | None:
            if type(value) is not Rows or value.array.nbytes < _SHARED_BYTES:
                return None
            if (key := id(value.array)) not in self._stored:
                self._stored[key] = ray.put(value.array)
            return places.setdefault(key, len(places)), int(value.start), int(value.stop)

        pickler = pickle.Pickler(data := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        if any(type(argument) is Rows for task, *_ in shipment[0] for argument in getattr(task, "args", ())):
            pickler.persistent_id = identify  # type: ignore[method-assign]
        pickler.dump(shipment)
        return [data.getvalue(), *(self._stored[key] for key in places)]


class _Unpickler(pickle.Unpickler):
    arrays: Sequence[NDArray[Any]]

    def persistent_load(self, identity: tuple[int, int, int]) -> NDArray[Any]:
        return self.arrays[identity[0]][slice(*identity[1:])]


class Host:
    """Each request waits in a thread of its own while the sandboxes work. Their cores are held by reservations."""

    def __init__(self, size: int, config: SandboxConfig) -> None:
        for setup in config.setups:
            setup.prepare()
        self._pool = LocalPool(size, config.limits, config.make)
        self._store, self._lock = ProgramStore(_PROGRAM_MEGABYTES), threading.Lock()
        self._jobs = self._peak = 0
        self._reported = 0.0

    @ray.method(concurrency_group="tending")
    def tend(self, size: int) -> Load:
        if size != self._pool.size:
            self._pool.resize(size)
        with self._lock:
            load = Load(size, self._peak, self._pool.busy_seconds - self._reported)
            self._peak, self._reported = self._jobs, self._reported + load.busy_seconds
        return load

    def run(self, data: bytes, *arrays: NDArray[Any]) -> bytes | Missing:
        """The outcomes, pickled as plain tuples."""
        unpickler = _Unpickler(io.BytesIO(data))
        unpickler.arrays = arrays
        shipment = unpickler.load()
        with self._lock:
            if isinstance(jobs := self._store.unpack(shipment), Missing):
                return jobs
            self._jobs += len(jobs)
            self._peak = max(self._peak, self._jobs)
        try:
            return pickle.dumps([tuple(outcome) for outcome in self._pool.run(jobs)], pickle.HIGHEST_PROTOCOL)
        finally:
            with self._lock:
                self._jobs -= len(jobs)


_ACTOR: Any = ray.remote(num_cpus=0, max_concurrency=_CONCURRENT_REQUESTS, concurrency_groups={"tending": 1})(Host)  # type: ignore[call-overload]


def start_host(name: str, pool: str, node: str, size: int, config: SandboxConfig) -> Any:
    strategy = NodeAffinitySchedulingStrategy(node, soft=False)
    return _ACTOR.options(name=name, namespace=pool, scheduling_strategy=strategy).remote(size, config)
