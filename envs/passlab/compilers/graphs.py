"""The states that actions lead to from one program. Agents explore this graph inside a sandbox."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from math import ceil, inf
from typing import Any, NamedTuple, Protocol

from passlab.compilers import rewards
from passlab.compilers.actions import ActionSequence, ActionTable
from passlab.compilers.features import Features
from passlab.compilers.jobs import Setup
from passlab.compilers.modules import Level, PassError
from passlab.compilers.workspace import Memo, Workspace
from passlab.programs.program import Program
from passlab.system.clock import cpu_seconds

_MEMO_BYTES = 220
_SLOWEST_PASS_SECONDS = 2e-4
"""For each instruction, more than any pass or standard pipeline takes unless it hangs."""


class Node(Protocol):
    """What a graph knows of one version of its program."""

    @property
    def key(self) -> int:
        """Equal for two nodes on which every action acts alike, in any process."""

    @property
    def features(self) -> Features: ...

    @property
    def instructions(self) -> int: ...


class State[N: Node](NamedTuple):
    """A node, and the actions that led to it."""

    node: N
    action: int = -1
    parent: State[N] | None = None
    fault: str = ""
    """How an action on the way here miscompiled the program. Only a graph with an `exact` setup has such states."""

    @property
    def features(self) -> Features:
        return self.node.features

    @property
    def instructions(self) -> int:
        return self.node.instructions

    @property
    def sequence(self) -> ActionSequence:
        """The actions that led here, without those that are known to have changed nothing."""
        actions = []
        state = self
        while state.parent is not None:
            actions.append(state.action)
            state = state.parent
        return tuple(reversed(actions))


class Build(NamedTuple):
    """A program as a sequence or a standard pipeline leaves it."""

    cost: int
    instructions: int
    artifact: Callable[[], bytes]


class Graph[N: Node](ABC):
    """A subclass sets `start`, and defines `step`, `cost`, `baseline` and `artifact`."""

    start: State[N]
    openings: tuple[ActionSequence, ...] = ()
    """Sequences that a search should try before any other, such as a standard pipeline."""

    def __init__(self, program: Program, actions: ActionTable, setup: Setup, workspace: Workspace) -> None:
        self.program = program
        self.actions = actions
        self.setup = setup
        self.workspace = workspace
        self.by_count = setup.reward == rewards.INSTRUCTION_COUNT
        """Whether the cost is the instruction count. Any other cost is too slow to measure after every action."""
        self.bytes_held = 0
        self._memos: dict[Hashable, Memo[Any]] = {}
        self._program_number = int(program.digest, 16)
        workspace.hold(self, len(program.ir))

    @abstractmethod
    def step(self, state: State[N], action: int) -> State[N]:
        """The state after one action, or `state` itself if the action is known to change nothing.

        An action that would miscompile the program is not taken, unless the setup is `exact`. Raises PassError if the
        action crashes, hangs or makes the program too large.
        """

    @abstractmethod
    def cost(self, state: State[N]) -> int:
        """What the setup's reward measures; lower is better. Raises PassError if it cannot be measured."""

    @abstractmethod
    def baseline(self, level: Level = "Oz") -> int:
        """The cost that a standard pipeline reaches."""

    @abstractmethod
    def artifact(self, state: State[N]) -> bytes:
        """The program at a state, in the form that rewards and the toolchain take."""

    def unoptimized(self) -> int:
        return int(self.cost(self.start))

    def idle_actions(self, state: State[N]) -> int:
        """A bit for each action that is sure to change nothing at this state, and so needs no trip to a sandbox."""
        return 0

    def other_baselines(self) -> dict[str, int]:
        """The costs that other standard pipelines reach, by name, for results to show beside the baseline."""
        return {}

    def observe(self, state: State[N], name: str) -> Any:
        """One of the toolchain's `observations`."""
        return self.artifact(state).decode(errors="replace")

    def rebuild(self, sequence: Iterable[int]) -> Build:
        """Builds the program with a sequence, trusting nothing that is remembered. Raises PassError if it is broken."""
        state = self.walk(sequence)
        return Build(self.cost(state), state.instructions, lambda: self.artifact(state))

    def build_baseline(self) -> Build:
        """-Oz's build, fit to be shipped in place of an answer that does not beat it."""
        raise PassError(f"toolchain={self.program.toolchain} cannot write its baseline")

    def sample(self, instructions: int) -> Program | None:
        """A program of about this size on which actions do much what they do on this one, if there is any."""
        return None

    def walk(self, sequence: Iterable[int], state: State[N] | None = None) -> State[N]:
        state = state or self.start
        for action in sequence:
            state = self.step(state, action)
        return state

    def trail(self, sequence: Iterable[int], state: State[N] | None = None) -> Iterator[State[N]]:
        """The state after each action, until one fails."""
        state = state or self.start
        with suppress(PassError):
            for action in sequence:
                state = self.step(state, action)
                yield state

    def best_prefix(self, sequence: Iterable[int], state: State[N] | None = None, until: float = inf) -> State[N]:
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

    def beat(self) -> None:
        """Restarts the deadline. Each pass does so; a job that works long without a pass has to."""
        self.workspace.ledger.beats += 1

    def limit_passes(self, budget: float) -> None:
        """For the rest of this job, a pass fails once it has outlasted both this budget and any ordinary pass."""
        if budget < inf:
            ordinary = _SLOWEST_PASS_SECONDS * self.program.instructions
            self.workspace.ledger.pass_seconds = ceil(max(budget, ordinary))

    def remember[T](self, key: Hashable, compute: Callable[..., T], *arguments: Any, is_step: bool = False) -> T:
        """The result of `compute`, which is only called the first time. Each trial pays for it once.

        With `is_step` it counts as one pass in a trial's cost, and the key must hash alike in every process.
        """
        workspace = self.workspace
        memo = self._memos.get(key)
        if memo is None:
            memo = workspace.work_out(compute, *arguments)
            workspace.hold(self, _MEMO_BYTES)
            self._memos[key] = memo
        elif not workspace.pay(memo):
            is_step = False
        if is_step and workspace.owner:
            workspace.new_steps.append(hash((self._program_number, key)))
        value: T = memo.value
        return value

    def forget(self) -> None:
        """Frees what the graph remembers."""
        self._memos.clear()
        self.bytes_held = 0
