"""The state graph of a program whose actions are choices: compiler options, or decisions about single functions.

A state is a set of choices on top of -Oz (clang) or -Os (GCC). A step only changes that set. The compiler runs when a
cost, a feature or the object is asked for.
"""

import zlib
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from passlab.builds.choices import Choices, with_choice
from passlab.builds.elf import read_image
from passlab.compilers.actions import ActionTable
from passlab.compilers.features import INSTRUCTIONS, Features
from passlab.compilers.graphs import Build, Graph, State
from passlab.compilers.jobs import Setup
from passlab.compilers.modules import Level
from passlab.compilers.options.builder import ObjectBuilder
from passlab.compilers.workspace import Workspace
from passlab.programs.program import Program


class ChoiceNode:
    def __init__(self, builder: ObjectBuilder, choices: Choices) -> None:
        self._builder = builder
        self.choices = choices

    @cached_property
    def key(self) -> int:
        text = " ".join(self.choices).encode()
        return zlib.crc32(text) << 32 | zlib.adler32(text)

    @cached_property
    def features(self) -> Features:
        return self._builder.features(self.choices)

    @property
    def instructions(self) -> int:
        return self.features.item(INSTRUCTIONS)


ChoiceState = State[ChoiceNode]


class ChoiceGraph(Graph[ChoiceNode]):
    def __init__(
        self, program: Program, actions: ActionTable, setup: Setup, workspace: Workspace, builder: ObjectBuilder
    ) -> None:
        super().__init__(program, actions, setup, workspace)
        self.by_count = False
        self.builder = builder
        builder.on_run = self._count_run
        self.start = State(ChoiceNode(builder, ()))

    def _count_run(self) -> None:
        self.beat()
        self.workspace.ledger.passes += 1

    def step(self, state: ChoiceState, action: int) -> ChoiceState:
        choice = self.actions.name(action)
        if choice in state.node.choices or not self.builder.offers(choice):
            return state
        return State(ChoiceNode(self.builder, with_choice(state.node.choices, choice)), action, state)

    def cost(self, state: ChoiceState) -> int:
        return self.remember(state.node.key, self.builder.cost, state.node.choices, is_step=True)

    def baseline(self, level: Level = "Oz") -> int:
        return self.builder.baseline.size

    def artifact(self, state: ChoiceState) -> bytes:
        return self.builder.object(state.node.choices)

    def unoptimized(self) -> int:
        return read_image(self.builder.unoptimised_object()).size

    def observe(self, state: ChoiceState, name: str) -> Any:
        return self.builder.optimised_text(state.node.choices)

    def rebuild(self, sequence: Iterable[int]) -> Build:
        node = self.walk(sequence).node
        built = self.builder.afresh(node.choices)
        return Build(self.builder.measure(built), node.instructions, lambda: built)

    def build_baseline(self) -> Build:
        return self.rebuild(())
