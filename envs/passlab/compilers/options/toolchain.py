"""The base of the toolchains that drive a whole compiler through its options."""

from abc import abstractmethod
from typing import Any

from passlab.builds.choices import Choices
from passlab.builds.compiles import Compile
from passlab.builds.plans import plan
from passlab.compilers import coverage
from passlab.compilers.graphs import Graph
from passlab.compilers.jobs import Setup
from passlab.compilers.llvm10.installation import link_command
from passlab.compilers.options.builder import ObjectBuilder, failing_as_pass
from passlab.compilers.options.choice_graph import ChoiceGraph
from passlab.compilers.options.image_builder import ImageBuilder, LtoBuild
from passlab.compilers.toolchains import Probe, Toolchain, find_toolchain
from passlab.compilers.workspace import Workspace
from passlab.errors import InputError
from passlab.programs.program import Program

_AGENT_DEFAULTS = {
    "evolution": {"top_k": 6, "max_steps": 3},
    "rl": {"max_steps": 12, "envs": 16, "batch": 384},
}


def compile_of(*command: str) -> Compile:
    """The compile that a command with one input stands for."""
    with failing_as_pass():
        return plan(command).compiles[0]


class OptionToolchain(Toolchain):
    default_reward = "size"
    has_other_rewards = False
    miner = "choice-miner"

    @abstractmethod
    def menu(self, compile: Compile) -> Choices:
        """The listed choices that this compiler has for the compile's target."""

    @abstractmethod
    def builder(self, program: Program) -> ObjectBuilder:
        """The program's options are an `InBuild`, or what the toolchain's `read` gave."""

    @abstractmethod
    def image_builder(self, build: LtoBuild, menu: Choices) -> ImageBuilder: ...

    @property
    def portable_name(self) -> str:
        """The name by which any machine of a cluster finds this very compiler, or an empty string if none can."""
        return ""

    def is_whole_file(self, program: Program) -> bool:
        """Whether the program is like a file of a build, and so fit to mine choices on."""
        return True

    def agent_defaults(self, family: str) -> dict[str, Any]:
        return {"actions": self.actions.useful or self.actions.names, **_AGENT_DEFAULTS.get(family, {})}

    def graph(self, program: Program, setup: Setup, workspace: Workspace) -> ChoiceGraph:
        return ChoiceGraph(program, self.actions, setup, workspace, self.builder(program))

    def object_code(self, artifact: bytes, program: Program) -> bytes:
        return artifact

    def probe(self, program: Program) -> Probe:
        builder = self.builder(program)
        coverage.require_runnable("main" in builder.baseline.exported, builder.compile.target)
        return Probe(builder.unoptimised_object())

    def link_command(self) -> list[str]:
        return link_command()

    def answer_files(self, artifact: bytes, graph: Graph[Any]) -> dict[str, bytes]:
        return {".o": artifact}


def option_toolchain(name: str) -> OptionToolchain:
    toolchain = find_toolchain(name)
    if not isinstance(toolchain, OptionToolchain):
        raise InputError(f"toolchain={name} has no options to choose from: give `current`, `gcc` or your own compiler")
    return toolchain
