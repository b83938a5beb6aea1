"""A current clang, whose actions are choices on top of -Oz and whose cost is bytes."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Self

from passlab.builds import ir
from passlab.builds.choices import Choices
from passlab.builds.compiles import Compile
from passlab.builds.tools import Runner
from passlab.compilers.actions import ActionTable
from passlab.compilers.clang.builder import ABOUT_ONE_FUNCTION, ClangBuilder
from passlab.compilers.clang.choices import ALL_CHOICES, CHOICES, suits
from passlab.compilers.clang.image_builder import ClangImageBuilder
from passlab.compilers.clang.installation import CURRENT, find_clang, options_of, path_of, usable
from passlab.compilers.clang.reader import for_flags, read_ir
from passlab.compilers.llvm22.installation import PINNED
from passlab.compilers.options.builder import InBuild
from passlab.compilers.options.image_builder import LtoBuild
from passlab.compilers.options.toolchain import OptionToolchain, compile_of
from passlab.compilers.toolchains import Reading
from passlab.programs.dataset import Source
from passlab.programs.program import Program

_LEAST_FUNCTIONS = 3
# Unoptimised IR keeps its variables in memory, so it has an alloca in at most this many instructions.
_INSTRUCTIONS_PER_ALLOCA = 50


@functools.cache
def _compile_of_ir(clang: str, arguments: tuple[str, ...]) -> Compile:
    return compile_of(clang, *arguments, "-Oz", "-Qunused-arguments", "-c", "-x", "ir", "-")


class Clang(OptionToolchain):
    kind = CURRENT
    actions = ActionTable(ALL_CHOICES, useful=CHOICES, accepts=lambda name: name.startswith(ABOUT_ONE_FUNCTION))

    def __init__(self, name: str) -> None:
        self._compiler = find_clang(name)
        super().__init__(self._compiler.clang)
        self.version = self._compiler.version
        self.llvm_version = self._compiler.version

    @classmethod
    def of_executable(cls, name: str) -> Self | None:
        return cls(name) if usable(name) else None

    @property
    def label(self) -> str:
        return f"clang-{self.version}"

    @property
    def portable_name(self) -> str:
        is_pinned = PINNED.installed and Path(path_of(self.name)).resolve() == Path(path_of(CURRENT)).resolve()
        return CURRENT if is_pinned else ""

    def install(self) -> None:
        """Even with the user's own clang, the pinned LLVM counts the features."""
        PINNED.ensure()

    def read(self, source: Source) -> Reading:
        text, instructions = read_ir(source.path, self.name, source.flags)
        return Reading(text, instructions, for_flags(self._compiler, source.flags))

    def is_whole_file(self, program: Program) -> bool:
        text = program.ir.decode("latin-1")
        is_unoptimised = ir.count_allocas(text) * _INSTRUCTIONS_PER_ALLOCA > program.instructions
        return is_unoptimised and ir.count_functions(text) >= _LEAST_FUNCTIONS

    def menu(self, compile: Compile) -> Choices:
        known = options_of(path_of(self.name))
        lacking, _ = compile.missing_tool(ALL_CHOICES)

        def is_known(choice: str) -> bool:
            kind, _, value = choice.partition(":")
            return value.partition("=")[0] in known if kind in ("opt", "codegen") else choice not in lacking

        return tuple(choice for choice in ALL_CHOICES if is_known(choice) and suits(choice, compile.target))

    def image_builder(self, build: LtoBuild, menu: Choices) -> ClangImageBuilder:
        return ClangImageBuilder(build, menu)

    def builder(self, program: Program) -> ClangBuilder:
        if not isinstance(program.options, InBuild):
            compile = _compile_of_ir(path_of(self.name), program.options.arguments)
            return ClangBuilder(program.ir, compile, self.menu(compile))
        compile = program.options.compile
        if self.name == CURRENT:
            # On another machine of a cluster the pinned clang has another path, and the build's folder is missing.
            runner = compile.runner if Path(compile.runner.folder or ".").is_dir() else Runner()
            compile = replace(compile, job=(path_of(CURRENT), *compile.job[1:]), runner=runner)
        return ClangBuilder(program.ir, compile, self.menu(compile), program.options)
