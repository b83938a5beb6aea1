"""The graph of a toolchain whose passes change a module in place.

Most passes change nothing, and many orders lead to the same module. The graph remembers where each pass led from each
module, so LLVM only runs along edges that nobody has taken before.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, NamedTuple

from passlab.compilers import rewards
from passlab.compilers.actions import ActionTable
from passlab.compilers.features import INSTRUCTIONS, Features
from passlab.compilers.graphs import Build, Graph, State
from passlab.compilers.jobs import Setup
from passlab.compilers.ledger import IDLE
from passlab.compilers.modules import InvalidModuleError, Level, Module, ModuleOpener, PassError
from passlab.compilers.workspace import Workspace
from passlab.programs.program import Program

_NODE_BYTES = 900
_LEAST_INSTRUCTIONS = 200
"""The limit on growth takes a smaller program as this large."""
_SNAPSHOT_PRICE = 2.0
"""What a snapshot costs beyond the open copy that it leaves, in openings of the module."""


@dataclass(slots=True, eq=False)
class ModuleNode:
    key: int
    features: Features
    instructions: int
    idle: int
    """A bit for each pass that is not run here, since it is sure to change nothing or is forbidden."""
    pass_seconds: float = 0.0
    """The time of the pass that first led here."""
    snapshot: bytes | None = None
    debt: float | None = 0.0
    """Seconds spent replaying passes to get back here; None once a snapshot has been tried."""


class _Edge(NamedTuple):
    """Where a pass led. Without a target the pass failed, and `fault` says how."""

    target: ModuleNode | None
    fault: str = ""


ModuleState = State[ModuleNode]


def _replay_seconds(state: ModuleState) -> float:
    """About how long it would take to replay the passes since the state's last snapshot."""
    seconds = 0.0
    while state.parent is not None and not state.node.snapshot:
        seconds += state.node.pass_seconds
        state = state.parent
    return seconds


class PassGraph(Graph[ModuleNode]):
    def __init__(
        self,
        program: Program,
        actions: ActionTable,
        setup: Setup,
        workspace: Workspace,
        open_module: ModuleOpener,
        inert: frozenset[int] = frozenset(),
    ) -> None:
        super().__init__(program, actions, setup, workspace)
        self._open_module = open_module
        skipped = inert if setup.exact else inert | actions.forbidden(setup.no_exceptions)
        self._always_idle = sum(1 << action for action in skipped)
        self._most_instructions = setup.max_growth * max(program.instructions, _LEAST_INSTRUCTIONS)
        self._refused: set[int] = set()
        """The passes that have miscompiled this program."""
        module = self._open(program.ir)
        root = self._node_of(module, self._key(module, 0))
        self._nodes = {root.key: root}
        self._keep(root, module)
        self.start = State(root)

    def step(self, state: ModuleState, action: int) -> ModuleState:
        if state.node.idle >> action & 1:
            return state
        key = state.node.key
        target, fault = self.remember((key, action), self._explore, state, action, is_step=True)
        if target is None:
            raise PassError(fault)
        if target.key == key:
            return state
        return State(target, action, state, state.fault or fault)

    def idle_actions(self, state: ModuleState) -> int:
        return state.node.idle

    def cost(self, state: ModuleState) -> int:
        if self.by_count:
            return state.node.instructions
        return self.remember(state.node.key, lambda: self._measure(self.module(state)))

    def baseline(self, level: Level = "Oz") -> int:
        # Kept apart from the graph's own memos, since it is dear and outlives the graph.
        baselines = self.workspace.baselines
        key = self.program.digest, self.setup.sandbox, self.setup.reward, level
        if key in baselines:
            self.workspace.pay(baselines[key])
        else:
            baselines[key] = self.workspace.work_out(self._baseline_cost, level)
        return int(baselines[key].value)

    def artifact(self, state: ModuleState) -> bytes:
        return self.module(state).bitcode()

    def observe(self, state: ModuleState, name: str) -> Any:
        module = self.module(state)
        return module.text() if name == "ir" else module.observe(name)

    def rebuild(self, sequence: Iterable[int]) -> Build:
        return self._build_of(self.replay(sequence))

    def build_baseline(self) -> Build:
        self.beat()
        return self._build_of(self._open_module(self.program.ir, True).optimized("Oz", to_ship=True))

    def sample(self, instructions: int) -> Program | None:
        self.beat()
        module = self._reach(self.start)
        if not module.cut_to_sample(instructions):
            return None
        try:
            module.verify()
        except InvalidModuleError:  # The sample lacks something that a definition needs, such as an ifunc's resolver.
            return None
        kept = module.features().item(INSTRUCTIONS)
        return replace(self.program, ir=module.bitcode(), instructions=kept, load_seconds=0.0) if kept else None

    def module(self, state: ModuleState) -> Module:
        """The module at a state, to look at until the graph is next used."""
        module = self._reach(state)
        self._keep(state.node, module)
        return module

    def replay(self, sequence: Iterable[int]) -> Module:
        """Runs every pass on a fresh module, with nothing skipped. Raises PassError if one miscompiles."""
        module = self._open_module(self.program.ir, True)
        key = 0
        for action in sequence:
            if fault := self._run(module, key, action, judge=True):
                raise PassError(fault)
            key = hash((key, action))
        return module

    def forget(self) -> None:
        super().forget()
        self._nodes = {self.start.node.key: self.start.node}

    def _measure(self, module: Module) -> int:
        self.beat()
        return rewards.measure(self.setup.reward, module.bitcode(), self.program)

    def _baseline_cost(self, level: Level) -> int:
        self.beat()
        module = self._open(self.program.ir)
        return module.baseline(level) if self.by_count else self._measure(module.optimized(level))

    def _build_of(self, module: Module) -> Build:
        try:
            module.verify()
        except InvalidModuleError as error:
            raise PassError(f"the IR is invalid: {str(error).splitlines()[0]}") from None
        instructions = module.features().item(INSTRUCTIONS)
        return Build(instructions if self.by_count else self._measure(module), instructions, module.bitcode)

    def _open(self, bitcode: bytes) -> Module:
        began = perf_counter()
        module = self._open_module(bitcode, not self.setup.skip)
        self._open_seconds = perf_counter() - began
        return module

    def _node_of(self, module: Module, key: int) -> ModuleNode:
        features = module.features()
        return ModuleNode(key, features, features.item(INSTRUCTIONS), self._always_idle | module.idle_actions(features))

    def _keep(self, node: ModuleNode, module: Module) -> None:
        self.workspace.keep(node, module, node.instructions)

    def _key(self, module: Module, path_key: int) -> int:
        fingerprint = module.fingerprint() if self.setup.skip else None
        return path_key if fingerprint is None else fingerprint

    def _run(self, module: Module, key: int, action: int, judge: bool = False) -> str:
        """Runs a pass where the sandbox's parent can see it. With `judge`, it gives any miscompilation."""
        crashes = self.workspace.crashes
        ledger = self.workspace.ledger
        if crashes and (cause := crashes.get((self.program.digest, key, hash(action)))):
            raise PassError(f"{self.actions.name(action)} {cause}")
        ledger.beats += 1
        ledger.passes += 1
        ledger.key = key
        ledger.action = hash(action)  # which fits in 64 bits, as an unlisted action's number may not
        try:
            if judge:
                return module.run_and_judge(action, strict=not self.setup.exact)
            module.run(action)
            return ""
        finally:
            ledger.action = IDLE

    def _explore(self, state: ModuleState, action: int) -> _Edge:
        module = self._reach(state)
        if action in self._refused and self.setup.skip:  # Another refusal would lose the open module.
            self._pay_off(state.node, module, _replay_seconds(state), branching=True)
        began = perf_counter()
        try:
            fault = self._run(module, state.node.key, action, judge=True)
        except PassError as error:
            return _Edge(None, str(error))
        if fault and not self.setup.exact:
            self._refused.add(action)
            return _Edge(state.node)
        seconds = perf_counter() - began
        key = self._key(module, hash((state.node.key, action)))
        node = state.node if key == state.node.key else self._nodes.get(key)
        if node is None:
            node = self._node_of(module, key)
            node.pass_seconds = seconds
            if node.instructions > self._most_instructions:
                name = self.actions.name(action)
                return _Edge(None, f"{name} grew the module to {node.instructions} instructions, past the limit")
            self.workspace.hold(self, _NODE_BYTES)
            self._nodes[key] = node
        self._keep(node, module)
        return _Edge(node, fault)

    def _reach(self, state: ModuleState) -> Module:
        """Replays from the nearest earlier state that is still open or has a snapshot."""
        path = []
        while (module := self.workspace.take(state.node)) is None:
            if state.node.snapshot or state.parent is None:
                module = self._open(state.node.snapshot or self.program.ir)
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

    def _pay_off(self, node: ModuleNode, module: Module, seconds: float, branching: bool) -> bool:
        """Takes a snapshot once replays to this node have cost more than one would. True if it tried to."""
        if node.debt is None:
            return False
        # A state that was only passed through is less likely to be wanted again than one that was branched from.
        node.debt += seconds if branching else seconds / 8
        if node.debt < _SNAPSHOT_PRICE * self._open_seconds:
            return False
        node.debt = None
        if taken := module.snapshot():
            node.snapshot, copy = taken
            self._keep(node, copy)
            self.workspace.hold(self, len(node.snapshot))
        return True
