"""A host is the Ray actor that holds some of a node's sandboxes. This is also the form in which jobs reach it."""

import copyreg
import io
import pickle
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import ray
from numpy.typing import NDArray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from passlab.cluster import direct
from passlab.compilers.jobs import Rows
from passlab.compilers.setups import SetupConfig
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.sandbox import Limits, Sandbox
from passlab.sandbox.shipments import Missing, ProgramStore, Shipment
from passlab.system.garbage import collect_seldom

MOST_SANDBOXES = 32
"""The most that one host holds. A larger node gets several hosts, since each handles its messages one at a time."""
_PROGRAM_MEGABYTES = 512
_CONCURRENT_REQUESTS = 256
# Smaller arrays cost less to copy than to put in Ray's object store.
_SHARED_BYTES = 1 << 20


class SandboxConfig(NamedTuple):
    """How a host makes its sandboxes."""

    limits: Limits = Limits()
    setups: Sequence[SetupConfig] = ()
    """What to install on a node before its sandboxes start."""
    make: Callable[[Limits | None], Sandbox] = Sandbox


class Load(NamedTuple):
    """A host's report on the time since its last one."""

    size: int
    peak: int
    """The most jobs that it had at once."""
    busy_seconds: float
    """The time that its sandboxes spent on jobs, added up."""
    sandbox_seconds: float
    """The time that they had for that."""
    socket: str
    """The path at which processes of its own node can reach it without Ray."""


class _SharedRows:
    """Stands in a pickle for rows of an array that is in the object store. `_Unpickler` puts the rows in its place."""


class Packer:
    """Pickles shipments. The large arrays behind their `Rows` go to the object store, and so once to each node."""

    def __init__(self) -> None:
        self._stored: dict[int, Any] = {}

    def arguments(self, shipment: Shipment) -> list[Any]:
        """The arguments for `Host.run`."""
        places: dict[int, int] = {}

        def reduce_rows(rows: Rows) -> Any:
            if rows.array.nbytes < _SHARED_BYTES:
                return rows.__reduce__()
            key = id(rows.array)
            if key not in self._stored:
                self._stored[key] = ray.put(rows.array)
            return _SharedRows, (places.setdefault(key, len(places)), int(rows.start), int(rows.stop))

        data = io.BytesIO()
        pickler = pickle.Pickler(data, pickle.HIGHEST_PROTOCOL)
        pickler.dispatch_table = copyreg.dispatch_table | {Rows: reduce_rows}
        pickler.dump(shipment)
        return [data.getvalue(), *(self._stored[key] for key in places)]


class _Unpickler(pickle.Unpickler):
    arrays: Sequence[NDArray[Any]]

    def find_class(self, module: str, name: str) -> Any:
        arrays = self.arrays
        if (module, name) == (__name__, _SharedRows.__name__):
            return lambda place, start, stop: arrays[place][start:stop]
        return super().find_class(module, name)


class Host:
    """Each request waits in a thread of its own while the sandboxes work. The actor itself takes none of Ray's CPUs."""

    def __init__(self, size: int, config: SandboxConfig) -> None:
        collect_seldom()
        for setup in config.setups:
            setup.prepare()
        self._pool = LocalPool(size, config.limits, config.make)
        self._store = ProgramStore(_PROGRAM_MEGABYTES)
        self._lock = threading.Lock()
        self._jobs = 0
        self._peak = 0
        self._reported_at = time.perf_counter()
        self._reported_busy = 0.0
        context = ray.get_runtime_context()
        self._socket = direct.serve(Path(context.get_temp_dir(), context.get_session_name(), "sockets"), self.run_here)

    @ray.method(concurrency_group="control")
    def report_and_resize(self, size: int) -> Load:
        busy = self._pool.busy_seconds
        now = time.perf_counter()
        with self._lock:
            offered = self._pool.size * (now - self._reported_at)
            load = Load(size, self._peak, busy - self._reported_busy, offered, self._socket)
            self._peak = self._jobs
        self._reported_at = now
        self._reported_busy = busy
        if size != self._pool.size:
            self._pool.resize(size)
        return load

    def run(self, data: bytes, *arrays: NDArray[Any]) -> bytes | Missing:
        """The jobs' outcomes, pickled as plain tuples, or the digests of the programs that it needs first."""
        unpickler = _Unpickler(io.BytesIO(data))
        unpickler.arrays = arrays
        reply = self.run_here(unpickler.load())
        return reply if isinstance(reply, Missing) else pickle.dumps(reply, pickle.HIGHEST_PROTOCOL)

    def run_here(self, shipment: Shipment) -> list[tuple[Any, ...]] | Missing:
        """`run` for a request that did not come through Ray."""
        with self._lock:
            if isinstance(jobs := self._store.unpack(shipment), Missing):
                return jobs
            self._jobs += len(jobs)
            self._peak = max(self._peak, self._jobs)
        try:
            return [tuple(outcome) for outcome in self._pool.run(jobs)]
        finally:
            with self._lock:
                self._jobs -= len(jobs)


_ACTOR: Any = ray.remote(num_cpus=0, max_concurrency=_CONCURRENT_REQUESTS, concurrency_groups={"control": 1})(Host)  # type: ignore[call-overload]


def start_host(name: str, pool: str, node: str, size: int, config: SandboxConfig) -> Any:
    strategy = NodeAffinitySchedulingStrategy(node, soft=False)
    return _ACTOR.options(name=name, namespace=pool, scheduling_strategy=strategy).remote(size, config)
