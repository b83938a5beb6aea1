"""A current clang, whose actions are choices on top of -Oz and whose cost is bytes."""

from typing import Any, Self

from passlab.builds.commands import Command
from passlab.compilers import coverage
from passlab.compilers.actions import ActionTable
from passlab.compilers.clang.builder import Builder
from passlab.compilers.clang.choices import CHOICES
from passlab.compilers.clang.graph import ChoiceGraph
from passlab.compilers.clang.installation import CURRENT, find_clang, path_of, usable
from passlab.compilers.clang.reader import for_command, read_ir
from passlab.compilers.graphs import Graph
from passlab.compilers.jobs import Setup
from passlab.compilers.llvm10.installation import link_command
from passlab.compilers.toolchains import Probe, Reading, Toolchain
from passlab.compilers.workspace import Workspace
from passlab.programs.dataset import Source
from passlab.programs.program import Program

_ABOUT_ONE_FUNCTION = ("inline:", "noinline:", "optsize:")
_AGENT_DEFAULTS = {
    "evolution": {"top_k": 6, "max_steps": 3},
    "rl": {"max_steps": 12, "envs": 16, "batch": 384},
}


class Clang(Toolchain):
    kind = CURRENT
    actions = ActionTable(CHOICES, accepts=lambda name: name.startswith(_ABOUT_ONE_FUNCTION))
    default_reward = "size"
    has_other_rewards = False
    miner = "choice-miner"

    def __init__(self, name: str) -> None:
        self._compiler = find_clang(name)
        super().__init__(self._compiler.clang)
        self.version = self.llvm_version = self._compiler.version

    @classmethod
    def of_executable(cls, name: str) -> Self | None:
        return cls(name) if usable(name) else None

    @property
    def label(self) -> str:
        return f"clang-{self.version}"

    def agent_defaults(self, family: str) -> dict[str, Any]:
        return {"actions": CHOICES, **_AGENT_DEFAULTS.get(family, {})}

    def install(self) -> None:
        path_of(self.name)

    def read(self, source: Source) -> Reading:
        ir, instructions = read_ir(source.path, self.name, source.flags)
        return Reading(ir, instructions, for_command(self._compiler, Command(source.flags)))

    def graph(self, program: Program, setup: Setup, workspace: Workspace) -> ChoiceGraph:
        return ChoiceGraph(program, self.actions, setup, workspace)

    def object_code(self, artifact: bytes, program: Program) -> bytes:
        return artifact

    def probe(self, program: Program) -> Probe:
        builder = Builder(program.ir, program.options)
        coverage.require_runnable("main" in builder.baseline.exported, builder.target)
        return Probe(builder.unoptimised_object())

    def link_command(self) -> list[str]:
        return link_command()

    def answer_files(self, artifact: bytes, graph: Graph[Any]) -> dict[str, bytes]:
        return {".o": artifact}
