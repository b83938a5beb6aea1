"""The graphs and open modules that a sandbox keeps between jobs."""

from collections import OrderedDict
from dataclasses import dataclass, field
from time import monotonic

from cachetools import LRUCache

from passlab.compilers.clang.graph import ChoiceGraph
from passlab.compilers.jobs import Setup
from passlab.compilers.ledger import Crash, Ledger
from passlab.compilers.modules import Level, Module
from passlab.compilers.pass_graph import NODE_BYTES, Node, StateGraph
from passlab.programs.program import Program

_GRAPH_BYTES = 32 << 20
_OPEN_BYTES = 32 << 20
_LANE_BYTES, _LANE_SECONDS = 1 << 30, 20
_MODULE_BYTES, _INSTRUCTION_BYTES = 200_000, 500


@dataclass
class Workspace:
    """Everything that a sandbox remembers, within a bound."""

    ledger: Ledger = field(default_factory=Ledger)
    crashes: dict[Crash, str] = field(default_factory=dict)
    baselines: "LRUCache[tuple[str, Setup, Level], int]" = field(default_factory=lambda: LRUCache(20_000))
    lanes: dict[int | None, float] = field(default_factory=dict)
    """When each lane last had a job. A busy one needs its module kept open, or it replays at every step."""
    _graphs: "OrderedDict[tuple[str, Setup], StateGraph]" = field(default_factory=OrderedDict)
    _graph_bytes: int = 0
    _open: "OrderedDict[Node, Module]" = field(default_factory=OrderedDict)
    _open_bytes: int = 0

    def graph(self, program: Program, setup: Setup) -> StateGraph:
        key = program.digest, setup
        if key not in self._graphs:
            self._graphs[key] = graph = (ChoiceGraph if program.compiler else StateGraph)(program, setup, self)
            self.charge(graph, len(program.bitcode) + NODE_BYTES)
        self._graphs.move_to_end(key)
        return self._graphs[key]

    def charge(self, graph: StateGraph, size: int) -> None:
        """Counts memory that a graph has taken, and makes room for it."""
        graph.bytes += size
        self._graph_bytes += size
        while self._graph_bytes > _GRAPH_BYTES:
            key, oldest = next(iter(self._graphs.items()))
            self._graph_bytes -= oldest.bytes
            oldest.forget()
            if oldest is graph:
                break
            del self._graphs[key]

    def take(self, node: Node) -> Module | None:
        """The open module at a node, if there is one. The caller now owns it."""
        module = self._open.pop(node, None)
        if module is not None:
            self._open_bytes -= _MODULE_BYTES + _INSTRUCTION_BYTES * node.instructions
        return module

    def keep(self, node: Node, module: Module) -> None:
        self.take(node)
        self._open[node] = module
        self._open_bytes += _MODULE_BYTES + _INSTRUCTION_BYTES * node.instructions
        if self._open_bytes > _OPEN_BYTES:
            recently = monotonic() - _LANE_SECONDS
            self.lanes = {lane: used for lane, used in self.lanes.items() if used > recently}
        while self._open_bytes > _OPEN_BYTES and len(self._open) > 1:
            if len(self._open) <= len(self.lanes) and self._open_bytes < _LANE_BYTES:
                return
            self.take(next(iter(self._open)))
