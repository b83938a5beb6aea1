"""LLVM 10 in the sandbox's own process. Its counts are CompilerGym's."""

from collections.abc import Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, ClassVar

from passlab.compilers import coverage
from passlab.compilers.jobs import Setup
from passlab.compilers.llvm10 import installation, reader
from passlab.compilers.llvm10.inert import inert_passes
from passlab.compilers.modules import open_module
from passlab.compilers.pass_graph import PassGraph
from passlab.compilers.passes import ACTIONS
from passlab.compilers.toolchains import Probe, Reading, Toolchain
from passlab.compilers.tools import run_tool
from passlab.compilers.workspace import Workspace
from passlab.programs.dataset import Source
from passlab.programs.program import DEFAULT_TOOLCHAIN, Program
from passlab.system.confinement import BUBBLEWRAP

_ELF_MAGIC = b"\x7fELF"


class Llvm10(Toolchain):
    kind = DEFAULT_TOOLCHAIN
    actions = ACTIONS
    version = llvm_version = installation.VERSION
    observations: ClassVar[tuple[str, ...]] = ("ir", "graph")
    other_sandboxes = MappingProxyType({"compilergym": "passlab.compilers.compilergym.toolchain:CompilerGym"})

    @property
    def label(self) -> str:
        return f"llvm-{self.version}"

    def agent_defaults(self, family: str) -> dict[str, Any]:
        """The agents' own defaults are for this toolchain."""
        return {}

    def install(self) -> None:
        installation.TOOLCHAIN.ensure()
        BUBBLEWRAP.ensure()

    def warm_up(self) -> None:
        """Compiles the kernels, or loads them from Numba's cache."""
        from passlab.compilers.llvm10.module import LlvmModule

        empty = LlvmModule(LlvmModule(b"").bitcode(), names=False)
        empty.idle_actions(empty.features())
        empty.snapshot()
        empty.run_and_judge(ACTIONS.number("-newgvn"), strict=True)

    def read(self, source: Source) -> Reading:
        return reader.read(source)

    def read_many(self, sources: Sequence[Source]) -> dict[int, Reading]:
        return reader.read_many(sources)

    def graph(self, program: Program, setup: Setup, workspace: Workspace) -> PassGraph:
        opener = partial(open_module, setup.sandbox)
        return PassGraph(program, ACTIONS, setup, workspace, opener, self.inert_actions(program, setup))

    def inert_actions(self, program: Program, setup: Setup) -> frozenset[int]:
        return inert_passes(program) if setup.skip else frozenset()

    def object_code(self, artifact: bytes, program: Program) -> bytes:
        return run_tool([installation.tool("llc"), "-filetype=obj", "-relocation-model=pic", "-o", "-"], artifact)

    def object_size(self, artifact: bytes, program: Program) -> int:
        from passlab.builds.elf import read_image

        code = self.object_code(artifact, program)
        if code.startswith(_ELF_MAGIC):
            return read_image(code).size
        # Many published programs are for macOS, whose objects are Mach-O.
        table = run_tool([installation.tool("llvm-size"), "--format=berkeley", "-"], code)
        text, data, *_ = table.splitlines()[1].split()
        return int(text) + int(data)

    def probe(self, program: Program) -> Probe:
        from passlab.compilers.llvm10.library import LIBRARY
        from passlab.compilers.llvm10.module import LlvmModule

        module = LlvmModule(program.ir)
        coverage.require_runnable(module.defines("main"), module.triple)
        block_sizes = coverage.instrument(LIBRARY, module.address)
        return Probe(module.bitcode(), block_sizes)

    def link_command(self) -> list[str]:
        return installation.link_command()

    def export(self, artifact: bytes, export_options: Any) -> bytes:
        from passlab.compilers.llvm10.exports import make_linkable
        from passlab.compilers.llvm10.module import LlvmModule

        module = LlvmModule(artifact)
        make_linkable(module.address, export_options)
        return module.bitcode()
