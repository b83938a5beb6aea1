"""The modules that passes make of one program, as a graph. Jobs explore it inside a sandbox.

Most passes change nothing, and many orders lead to the same module. The graph remembers where each pass led
from each module, so LLVM only runs along edges that nobody has taken before.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

from passlab.compilers import rewards
from passlab.compilers.features import INSTRUCTIONS, Features
from passlab.compilers.jobs import Setup
from passlab.compilers.ledger import IDLE
from passlab.compilers.llvm10.inert import inert_passes
from passlab.compilers.modules import Level, Module, PassError, open_module
from passlab.compilers.passes import ACTIONS, PASSES
from passlab.programs.program import Program
from passlab.system.clock import cpu_seconds

if TYPE_CHECKING:
    from passlab.compilers.workspace import Workspace

NODE_BYTES, _EDGE_BYTES = 900, 120
# What a snapshot costs beyond the open copy that it leaves, in openings of the module.
_SNAPSHOT_PRICE = 2.0


@dataclass(slots=True, eq=False)
class Node:
    key: int
    features: Features
    instructions: int
    cost: int | None = None
    snapshot: bytes | None = None
    debt: float | None = 0.0
    """Seconds spent replaying passes to get back here; None once a snapshot has been tried."""


class State(NamedTuple):
    """A module, and the passes that led to it."""

    node: Node
    action: int = IDLE
    parent: "State | None" = None

    @property
    def features(self) -> Features:
        return self.node.features

    @property
    def instructions(self) -> int:
        return self.node.instructions

    @property
    def sequence(self) -> tuple[int, ...]:
        """Without the passes that are known to have changed nothing."""
        actions, state = [], self
        while state.parent is not None:
            actions.append(state.action)
            state = state.parent
        return tuple(reversed(actions))


class StateGraph:
    def __init__(self, program: Program, setup: Setup, workspace: "Workspace") -> None:
        self.program, self.setup = program, setup
        self.by_count = setup.reward == rewards.DEFAULT
        """Whether the cost is the instruction count. Any other is too slow to measure after every pass."""
        self.bytes = 0
        self._workspace, self._ledger = workspace, workspace.ledger
        self._limit = setup.max_growth * max(program.instructions, 200)
        self._inert = inert_passes(program, setup)
        self._edges: dict[int, Node | str] = {}
        module = self._open(program.bitcode)
        features = module.features()
        root = Node(self._key(module, 0), features, features.item(INSTRUCTIONS))
        self._nodes = {root.key: root}
        workspace.keep(root, module)
        self.start = State(root)

    def step(self, state: State, action: int) -> State:
        """The state after one pass: `state` itself if the pass is known to change nothing.

        Raises PassError if the pass crashes, hangs or makes the module too large.
        """
        if action in self._inert:
            return state
        edge = state.node.key << 8 | action
        target = self._edges.get(edge)
        if target is None:
            target = self._edges[edge] = self._explore(state, action)
        if isinstance(target, str):
            raise PassError(target)
        return state if target.key == state.node.key else State(target, action, state)

    def walk(self, sequence: Iterable[int], state: State | None = None) -> State:
        state = state or self.start
        for action in sequence:
            state = self.step(state, action)
        return state

    def trail(self, sequence: Iterable[int], state: State | None = None) -> Iterator[State]:
        """The state after each pass, until one fails."""
        state = state or self.start
        with suppress(PassError):
            for action in sequence:
                yield (state := self.step(state, action))

    def best_prefix(self, sequence: Iterable[int], state: State | None = None, until: float = inf) -> State:
        """The state with the fewest instructions on a trail or, with any other reward, the last.

        It stops early once the sandbox's CPU time has passed `until`.
        """
        best = before = state or self.start
        for after in self.trail(sequence, before):
            if after is not before:
                before = after
                if not self.by_count or after.instructions < best.instructions:
                    best = after
                if cpu_seconds() > until:
                    break
        return best

    def cost(self, state: State) -> int:
        """What the setup's reward measures; lower is better. Raises PassError if it cannot be measured."""
        if self.by_count:
            return state.node.instructions
        if state.node.cost is None:
            state.node.cost = self.measure(self.module(state).bitcode())
        return state.node.cost

    def unoptimized(self) -> int:
        return int(self.cost(self.start))

    def baseline(self, level: Level = "Oz") -> int:
        """The cost that a standard pipeline reaches."""
        key = self.program.digest, self.setup, level
        if key not in self._workspace.baselines:
            self.beat()
            if self.by_count:
                cost = self._open(self.program.bitcode).baseline(level)
            else:
                cost = self.measure(self.baseline_bitcode(level))
            self._workspace.baselines[key] = cost
        return int(self._workspace.baselines[key])

    def baseline_bitcode(self, level: Level = "Oz") -> bytes:
        from passlab.compilers.llvm10.module import LlvmModule

        module = LlvmModule(self.program.bitcode)
        module.run_baseline(level)
        return module.bitcode()

    def measure(self, bitcode: bytes) -> int:
        self.beat()
        return rewards.measure(self.setup.reward, bitcode, self.program)

    def beat(self) -> None:
        """Restarts the deadline. Each pass does; a job that works long without a pass has to."""
        self._ledger.beats += 1

    def module(self, state: State) -> Module:
        """The module at a state, to look at until the graph is next used."""
        module = self._reach(state)
        self._workspace.keep(state.node, module)
        return module

    def replay(self, sequence: Iterable[int]) -> Module:
        """Runs every pass on a fresh module, with nothing skipped or remembered."""
        module, key = open_module(self.setup.sandbox, self.program.bitcode), 0
        for action in sequence:
            self._run(module, key, action)
            key = hash((key, action))
        return module

    def forget(self) -> None:
        self._edges.clear()
        self._nodes = {self.start.node.key: self.start.node}
        self.bytes = 0

    def _open(self, bitcode: bytes) -> Module:
        began = perf_counter()
        module = open_module(self.setup.sandbox, bitcode, names=not self.setup.skip)
        self._open_seconds = perf_counter() - began
        return module

    def _key(self, module: Module, path_key: int) -> int:
        fingerprint = module.fingerprint() if self.setup.skip else None
        return path_key if fingerprint is None else fingerprint

    def _run(self, module: Module, key: int, action: int) -> None:
        crashes, ledger = self._workspace.crashes, self._ledger
        if action >= len(PASSES):
            raise PassError(f"{ACTIONS[action]} is a choice of a current clang, and the program is for LLVM 10")
        if crashes and (cause := crashes.get((self.program.digest, key, action))):
            raise PassError(f"{PASSES[action]} {cause}")
        ledger.beats += 1
        ledger.passes += 1
        ledger.key, ledger.action = key, action
        try:
            module.run(action)
        finally:
            ledger.action = IDLE

    def _explore(self, state: State, action: int) -> Node | str:
        module = self._reach(state)
        self._workspace.charge(self, _EDGE_BYTES)
        try:
            self._run(module, state.node.key, action)
        except PassError as error:
            return str(error)
        key = self._key(module, hash((state.node.key, action)))
        node = state.node if key == state.node.key else self._nodes.get(key)
        if node is None:
            features = module.features()
            node = Node(key, features, features.item(INSTRUCTIONS))
            if node.instructions > self._limit:
                return f"{PASSES[action]} grew the module to {node.instructions} instructions, past the limit"
            self._workspace.charge(self, NODE_BYTES)
            self._nodes[key] = node
        self._workspace.keep(node, module)
        return node

    def _reach(self, state: State) -> Module:
        """Replays from the nearest earlier state that is still open or has a snapshot."""
        path = []
        while (module := self._workspace.take(state.node)) is None:
            if state.node.snapshot or state.parent is None:
                module = self._open(state.node.snapshot or self.program.bitcode)
                break
            path.append(state)
            state = state.parent
        began = perf_counter()
        for later in reversed(path):
            self._run(module, state.node.key, later.action)
            state = later
            if self.setup.skip and self._pay_off(state.node, module, perf_counter() - began, later is path[0]):
                began = perf_counter()
        return module

    def _pay_off(self, node: Node, module: Module, seconds: float, branching: bool) -> bool:
        """Takes a snapshot once replays to this node have cost more than one. True if it tried."""
        if node.debt is None:
            return False
        # A state that was only passed through is less likely to be wanted again than one branched from.
        node.debt += seconds if branching else seconds / 8
        if node.debt < _SNAPSHOT_PRICE * self._open_seconds:
            return False
        node.debt = None
        if taken := module.snapshot():
            node.snapshot, copy = taken
            self._workspace.keep(node, copy)
            self._workspace.charge(self, len(node.snapshot))
        return True
