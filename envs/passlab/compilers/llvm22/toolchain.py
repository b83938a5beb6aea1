"""The `llvm-22` toolchain: it runs libLLVM inside the sandbox, and gives results as `opt -passes=` pipelines."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, ClassVar

from passlab.compilers import coverage
from passlab.compilers.actions import ActionSequence
from passlab.compilers.graphs import Graph
from passlab.compilers.jobs import Setup
from passlab.compilers.llvm10 import installation as llvm_10
from passlab.compilers.llvm22 import installation, pipelines
from passlab.compilers.modules import PassError
from passlab.compilers.toolchains import Probe, Reading, Toolchain
from passlab.compilers.tools import run_tool
from passlab.compilers.workspace import Workspace
from passlab.errors import InputError
from passlab.programs.dataset import Source
from passlab.programs.program import Program


class Llvm22(Toolchain):
    """Its methods import the modules that load libLLVM only when they are called, which is inside a sandbox."""

    kind = f"llvm-{installation.MAJOR}"
    actions = pipelines.ACTIONS
    version = llvm_version = installation.VERSION
    observations: ClassVar[tuple[str, ...]] = ("ir", "graph")

    @property
    def label(self) -> str:
        return f"llvm-{self.version}"

    def baseline_name(self, reward: str) -> str:
        return "-O3" if reward == "runtime" else "-Oz"

    def agent_defaults(self, family: str) -> dict[str, Any]:
        """Policies choose among the useful passes. Searches and the bare environment have all the safe ones."""
        table = self.actions
        if family in ("evolution", "rl"):
            return {"actions": table.useful}
        return {"actions": tuple(name for name in table.names if name not in table.unsafe)}

    def install(self) -> None:
        installation.library()
        llvm_10.TOOLCHAIN.ensure()  # It assembles IR text that is too old for LLVM 22.

    def warm_up(self) -> None:
        """Compiles the kernels, or loads them from Numba's cache."""
        from passlab.compilers.llvm22.module import Llvm22Module

        empty = Llvm22Module(Llvm22Module(b"").bitcode(), names=False)
        empty.idle_actions(empty.features())

    def read(self, source: Source) -> Reading:
        from passlab.compilers.llvm22 import reader

        module = reader.read(source)
        return Reading(module.bitcode(), module.instructions)

    def graph(self, program: Program, setup: Setup, workspace: Workspace) -> Graph[Any]:
        from passlab.compilers.llvm22.graph import Llvm22Graph

        return Llvm22Graph(program, setup, workspace)

    def object_code(self, artifact: bytes, program: Program) -> bytes:
        """Runs llc, since LLVM's C API can only put static constructors in `.ctors`, which some linkers ignore."""
        from passlab.compilers.llvm22.module import Llvm22Module

        options = Llvm22Module(artifact, names=False).target().llc_options()
        return run_tool([installation.tool("llc"), "-filetype=obj", *options, "-o", "-"], artifact)

    def object_size(self, artifact: bytes, program: Program) -> int:
        from passlab.compilers.llvm22.module import Llvm22Module
        from passlab.compilers.llvm22.objects import object_size

        return object_size(Llvm22Module(artifact, names=False).generate_code())

    def probe(self, program: Program) -> Probe:
        from passlab.compilers.llvm22.library import LIBRARY
        from passlab.compilers.llvm22.module import Llvm22Module

        module = Llvm22Module(program.ir)
        coverage.require_runnable(module.defines("main"), module.triple)
        block_sizes = coverage.instrument(LIBRARY, module.address)
        return Probe(module.bitcode(), block_sizes)

    def link_command(self) -> list[str]:
        """Links against this machine's libraries, since sources are compiled with this machine's headers."""
        return [str(installation.tool("clang")), "-lm", "-l:libstdc++.so.6", "-shared-libgcc"]

    def answer_files(self, artifact: bytes, graph: Graph[Any]) -> dict[str, bytes]:
        files = {".bc": artifact, ".start.bc": graph.artifact(graph.start)}
        with suppress(PassError):  # Some IR uses instructions that it does not declare its CPU to have.
            files[".o"] = self.object_code(artifact, graph.program)
        return files

    def pipeline(self, passes: Sequence[str]) -> str:
        return pipelines.join(passes)

    def command_words(self, passes: Sequence[str]) -> list[str]:
        return [shlex.quote(f"-passes={pipelines.join(passes)}")]

    def parse_command_words(self, words: Sequence[str]) -> ActionSequence:
        option, _, pipeline = "".join(words).replace("'", "").replace('"', "").partition("=")
        if option.lstrip("-") != "passes":
            raise InputError(f"a command for toolchain={self.kind} is: opt -passes=PIPELINE input.bc -o output.bc")
        return self.actions.numbers_of(pipelines.split(pipeline))
