"""The pinned clang, whose actions answer a file's decisions one by one, and whose cost is bytes."""

import functools
import re
from types import MappingProxyType
from typing import Any, ClassVar

from passlab.builds.policy.decisions import VERSION
from passlab.builds.policy.network import ACTIONS, TOOLCHAIN
from passlab.builds.policy.survey import PolicyCompile
from passlab.compilers import coverage
from passlab.compilers.actions import ActionTable
from passlab.compilers.clang.installation import CURRENT, find_clang, path_of
from passlab.compilers.clang.reader import for_flags, read_ir
from passlab.compilers.decisions.decision_graph import BuiltGraph, DecisionGraph, LabelledGraph, NextDecision
from passlab.compilers.jobs import Setup
from passlab.compilers.llvm10.installation import link_command
from passlab.compilers.llvm22.installation import PINNED
from passlab.compilers.llvm22.installation import VERSION as LLVM_VERSION
from passlab.compilers.options.builder import failing_as_pass
from passlab.compilers.options.toolchain import compile_of
from passlab.compilers.toolchains import Probe, Reading, Toolchain
from passlab.compilers.workspace import Workspace
from passlab.programs.dataset import Source
from passlab.programs.program import Program

_AGENT_DEFAULTS = {
    "observation": f"{NextDecision.__module__}:{NextDecision.__name__}",
    "top_k": 1,
    "max_steps": 200,
    "cautious_steps": 0,
    "history": False,
}
_FAMILY_DEFAULTS: dict[str, dict[str, Any]] = {
    "evolution": {"patience": None, "keep": "last", "hidden": (8,)},
    # A decision's reward comes at once, so later rewards only add noise.
    "rl": {"gamma": 0.01, "hidden": (32,)},
}


@functools.cache
def compile_for(arguments: tuple[str, ...]) -> PolicyCompile:
    """The compile of IR with a program's arguments."""
    command = path_of(CURRENT), *arguments, "-Oz", "-Qunused-arguments", "-c", "-x", "ir", "-"
    return PolicyCompile.of(compile_of(*command))


class Decisions(Toolchain):
    kind = TOOLCHAIN
    version = VERSION
    llvm_version = LLVM_VERSION
    actions = ActionTable(ACTIONS)
    default_reward = "size"
    has_other_rewards = False
    other_sandboxes = MappingProxyType({"labels": f"{__name__}:LabelledDecisions"})
    observations = ()
    graph_class: ClassVar[type[DecisionGraph]] = BuiltGraph

    def agent_defaults(self, family: str) -> dict[str, Any]:
        return {"actions": ACTIONS} | _AGENT_DEFAULTS | _FAMILY_DEFAULTS.get(family, {})

    def install(self) -> None:
        PINNED.ensure()

    def read(self, source: Source) -> Reading:
        """A program's IR is bitcode from the front end. A file that is IR already keeps its own target."""
        from passlab.compilers.llvm22.module import Llvm22Module

        flags = source.flags
        if source.path.suffix in (".bc", ".ll"):
            text = Llvm22Module(source.path.read_bytes()).text()
            flags = (*(f"--target={triple}" for triple in re.findall(r'^target triple = "(.+)"', text, re.M)), *flags)
        data, instructions = read_ir(source.path, CURRENT, flags)
        return Reading(Llvm22Module(data).bitcode(), instructions, for_flags(find_clang(CURRENT), flags).arguments)

    def graph(self, program: Program, setup: Setup, workspace: Workspace) -> DecisionGraph:
        return self.graph_class(program, self.actions, setup, workspace, compile_for(program.options))

    def object_code(self, artifact: bytes, program: Program) -> bytes:
        return artifact

    def probe(self, program: Program) -> Probe:
        from passlab.compilers.llvm22.module import Llvm22Module

        compile = compile_for(program.options)
        coverage.require_runnable(Llvm22Module(program.ir).defines("main"), compile.target)
        with failing_as_pass():
            return Probe(compile.generate(program.ir, ()))

    def link_command(self) -> list[str]:
        return link_command()

    def answer_files(self, artifact: bytes, graph: Any) -> dict[str, bytes]:
        return {".o": artifact}


class LabelledDecisions(Decisions):
    """`sandbox: labels`, for training."""

    graph_class = LabelledGraph
