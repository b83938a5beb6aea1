"""A program of the current toolchain, behind the interface that agents know as `StateGraph`.

A state is a set of choices on top of -Oz. Taking a step is free, and clang only runs when a cost or a feature is read.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from passlab.builds.elf import read_image
from passlab.builds.stages import Choices
from passlab.compilers.clang.builder import Builder
from passlab.compilers.clang.choices import with_choice
from passlab.compilers.clang.text_features import count_features
from passlab.compilers.features import INSTRUCTIONS, Features
from passlab.compilers.jobs import Setup
from passlab.compilers.modules import Level, Module, PassError
from passlab.compilers.pass_graph import Node, State, StateGraph
from passlab.compilers.passes import ACTIONS, PASSES
from passlab.programs.program import Compiler, Program

if TYPE_CHECKING:
    from passlab.compilers.workspace import Workspace


class _Variant:
    """Stands in for both a `Node` and its `Module`, whose bitcode is here the object."""

    def __init__(self, builder: Builder, choices: Choices, afresh: bool = False) -> None:
        self._builder, self._afresh, self.choices, self.key = builder, afresh, choices, hash(choices)

    @cached_property
    def _object(self) -> bytes:
        return (self._builder.afresh if self._afresh else self._builder.object)(self.choices)

    def bitcode(self) -> bytes:
        return self._object

    def text(self) -> str:
        return self._builder.text(self.choices)

    def verify(self) -> None:
        """Clang has verified the IR that it was given."""

    @cached_property
    def features(self) -> Features:
        return count_features(self.text())

    @property
    def instructions(self) -> int:
        return int(self.features[INSTRUCTIONS])


class ChoiceGraph(StateGraph):
    def __init__(self, program: Program, setup: Setup, workspace: "Workspace") -> None:
        self.program, self.setup, self.bytes, self._ledger = program, setup, 0, workspace.ledger
        self.by_count = False
        self.builder = Builder(program.bitcode, cast(Compiler, program.compiler), self._count_run)
        self.start = State(cast(Node, _Variant(self.builder, ())))

    def _count_run(self) -> None:
        self.beat()
        self._ledger.passes += 1

    def step(self, state: State, action: int) -> State:
        if action < len(PASSES):
            raise PassError(f"{ACTIONS[action]} is a pass of LLVM 10, and the program is for {self.program.toolchain}")
        before = cast(_Variant, state.node).choices
        if ACTIONS[action] in before or not self.builder.offers(ACTIONS[action]):
            return state
        return State(cast(Node, _Variant(self.builder, with_choice(before, ACTIONS[action]))), action, state)

    def cost(self, state: State) -> int:
        return self.measure(self.builder.object(cast(_Variant, state.node).choices))

    def unoptimized(self) -> int:
        return read_image(self.builder.unoptimised_object()).size

    def baseline(self, level: Level = "Oz") -> int:
        return self.builder.baseline.size

    def measure(self, bitcode: bytes) -> int:
        return self.builder.checked(bitcode).size

    def module(self, state: State) -> Any:
        return state.node

    def replay(self, sequence: Iterable[int]) -> Module:
        return cast(Module, _Variant(self.builder, cast(_Variant, self.walk(sequence).node).choices, afresh=True))

    def forget(self) -> None:
        self.bytes = 0
