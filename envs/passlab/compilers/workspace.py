"""What a sandbox remembers between jobs, within a bound, and who pays for it.

Trials share what a sandbox has worked out. So that a trial's cost does not depend on the others, each remembered
result keeps the time that it took, and a trial is charged that time when it first uses the result.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Protocol

from cachetools import LRUCache

from passlab.compilers.ledger import Crash, Ledger
from passlab.compilers.modules import Module
from passlab.system import clock

_GRAPH_BYTES = 40 << 20
_OPEN_BYTES = 32 << 20
_LANE_BYTES = 1 << 30
_LANE_SECONDS = 20
_MODULE_BYTES = 200_000
_INSTRUCTION_BYTES = 500
_PAYERS_KEPT = 32


@dataclass(slots=True)
class Memo[T]:
    """A remembered result, the CPU seconds that it took, and the owners that have been charged for it."""

    value: T
    seconds: float
    payers: tuple[str, ...]


class Cache(Protocol):
    """A graph, as far as the workspace needs to know it."""

    bytes_held: int

    def forget(self) -> None: ...


@dataclass
class Workspace:
    ledger: Ledger = field(default_factory=Ledger)
    crashes: dict[Crash, str] = field(default_factory=dict)
    owner: str = ""
    """Who pays for the job under way. If it is empty, the job pays only for the work that is really done."""
    new_steps: list[int] = field(default_factory=list)
    """A hash of each step that the job has taken and that its owner had not taken in this sandbox before."""
    baselines: LRUCache[Hashable, Memo[int]] = field(default_factory=lambda: LRUCache(20_000))
    lanes: dict[int | None, float] = field(default_factory=dict)
    """When each lane last had a job. A busy lane needs its module kept open, or it replays at every step."""
    _graphs: OrderedDict[Hashable, Memo[Any]] = field(default_factory=OrderedDict)
    _graph_bytes: int = 0
    _open: OrderedDict[Hashable, tuple[Module, int]] = field(default_factory=OrderedDict)
    _open_bytes: int = 0

    def work_out[T](self, compute: Callable[..., T], *arguments: Any) -> Memo[T]:
        """Computes a result now, at the present owner's cost."""
        began = clock.cpu_seconds()
        value = compute(*arguments)
        return Memo(value, clock.cpu_seconds() - began, (self.owner,))

    def pay(self, memo: Memo[Any]) -> bool:
        """Charges the present owner for a remembered result. False if there was nothing to charge."""
        if self.owner in memo.payers or not self.owner:
            return False
        memo.payers = (self.owner, *memo.payers[:_PAYERS_KEPT])
        clock.add(memo.seconds)
        return True

    def graph[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """The graph that is kept under this key, made first if there is none."""
        if key in self._graphs:
            self.pay(self._graphs[key])
            self._graphs.move_to_end(key)
        else:
            self._graphs[key] = self.work_out(make)
        graph: T = self._graphs[key].value
        return graph

    def hold(self, graph: Cache, size: int) -> None:
        """Counts memory that a graph has taken, and drops the least recently used graphs to make room for it."""
        graph.bytes_held += size
        self._graph_bytes += size
        while self._graph_bytes > _GRAPH_BYTES and self._graphs:
            key, oldest = next(iter(self._graphs.items()))
            self._graph_bytes -= oldest.value.bytes_held
            oldest.value.forget()
            if oldest.value is graph:
                break
            del self._graphs[key]

    def take(self, node: Hashable) -> Module | None:
        """The open module at a graph's node, if there is one. The caller now owns it."""
        module, size = self._open.pop(node, (None, 0))
        self._open_bytes -= size
        return module

    def keep(self, node: Hashable, module: Module, instructions: int) -> None:
        self.take(node)
        size = _MODULE_BYTES + _INSTRUCTION_BYTES * instructions
        self._open[node] = module, size
        self._open_bytes += size
        if self._open_bytes > _OPEN_BYTES:
            recently = monotonic() - _LANE_SECONDS
            self.lanes = {lane: used for lane, used in self.lanes.items() if used > recently}
        while self._open_bytes > _OPEN_BYTES and len(self._open) > 1:
            if len(self._open) <= len(self.lanes) and self._open_bytes < _LANE_BYTES:
                return
            self.take(next(iter(self._open)))
