"""The user's own GCC, native or cross, whose actions are options on top of -Os and whose cost is bytes."""

import functools
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from passlab.builds.choices import Choices
from passlab.builds.commands import without
from passlab.builds.compiles import Compile
from passlab.builds.gcc import GccCompile
from passlab.builds.plans import plan
from passlab.builds.tools import CompileError, Runner
from passlab.compilers.actions import ActionTable
from passlab.compilers.features import INSTRUCTIONS
from passlab.compilers.gcc.builder import GccBuilder, GccImageBuilder, is_about_one_function
from passlab.compilers.gcc.choices import ALL_CHOICES, CHOICES, suits
from passlab.compilers.modules import PassError
from passlab.compilers.options.builder import InBuild
from passlab.compilers.options.image_builder import LtoBuild
from passlab.compilers.options.toolchain import OptionToolchain, compile_of
from passlab.compilers.toolchains import Reading
from passlab.errors import InputError
from passlab.programs.dataset import Source
from passlab.programs.program import Program

_FIRST_WITH_OZ = 12


class _Options(NamedTuple):
    """The `options` of a program that was read from a source file."""

    version: str
    target: str
    arguments: tuple[str, ...]
    """Those of its flags that still matter once it is preprocessed, and its language."""


@functools.cache
def _probe(name: str) -> Compile | None:
    """What the program would run for an empty file, if it is a GCC."""
    with suppress(CompileError):
        compiles = plan([name, "-c", "-x", "c", os.devnull]).compiles
        if compiles and isinstance(compiles[0], GccCompile):
            return compiles[0]
    return None


@functools.cache
def _options_of(gcc: str) -> frozenset[str]:
    """The names of this GCC's -f and -m options, its parameters and its passes."""
    kinds = ("optimizers", "common", "params", "target")
    options = Runner().run([gcc, "-Q", *(f"--help={kind}" for kind in kinds)]).stdout
    passes = Runner().run([gcc, "-Os", "-fdump-passes", "-S", "-x", "c", os.devnull, "-o", os.devnull]).stderr
    names = re.findall(r"^ +(?:-[fm]|--param=|(?=tree-|rtl-))([\w-]+)", (options + passes).decode(), re.MULTILINE)
    return frozenset(names)


@functools.cache
def _preprocessed_compile(gcc: str, arguments: tuple[str, ...]) -> Compile:
    return compile_of(gcc, "-c", *arguments, "-Os", "-")


class Gcc(OptionToolchain):
    kind = "gcc"
    actions = ActionTable(ALL_CHOICES, useful=CHOICES, accepts=is_about_one_function)

    def __init__(self, name: str) -> None:
        path = shutil.which(name)
        if not path or not (probe := _probe(path)):
            raise InputError(f"'{name}' is not a GCC on this machine: install one, or give its path as the toolchain")
        if probe.obstacle:
            raise InputError(f"{name}: {probe.obstacle}")
        self._path = str(Path(path).absolute())
        super().__init__(name if name == self.kind else self._path)
        self.version = probe.version
        self._target = probe.target

    @classmethod
    def of_executable(cls, name: str) -> Self | None:
        return cls(name) if _probe(name) else None

    @property
    def label(self) -> str:
        """A GCC has one target, and what is learned for one says little about another."""
        return f"gcc-{self.version}-{self._target}"

    def menu(self, compile: Compile) -> Choices:
        known = _options_of(self._path) | ({"z"} if compile.major_version >= _FIRST_WITH_OZ else set())
        suited = (choice for choice in ALL_CHOICES if suits(choice, compile.target))
        return tuple(choice for choice in suited if re.sub(r"^\w+:(no-)?|=.*", "", choice) in known)

    def builder(self, program: Program) -> GccBuilder:
        in_build = program.options if isinstance(program.options, InBuild) else None
        compile = in_build.compile if in_build else _preprocessed_compile(self._path, program.options.arguments)
        return GccBuilder(program.ir, compile, self.menu(compile), in_build)

    def image_builder(self, build: LtoBuild, menu: Choices) -> GccImageBuilder:
        return GccImageBuilder(build, menu)

    def read(self, source: Source) -> Reading:
        if source.path.suffix in (".ll", ".bc"):
            raise InputError("GCC cannot read LLVM's IR; give C or C++ files")
        folder = f"{source.path.parent}/"
        language = "c" if source.path.suffix == ".c" else "c++"
        kept = without(source.flags, r"-[IDUO].*|-W(?!a,).*", "-[IDU]|-i[a-z]+")
        options = _Options(self.version, self._target, (*kept, "-x", language))
        command = [self._path, *source.flags, "-Os", "-w", f"-ffile-prefix-map={folder}=", "-E", "-P", str(source.path)]
        try:
            text = Runner().run(command).stdout
            builder = GccBuilder(text, _preprocessed_compile(self._path, options.arguments), ())
            instructions = builder.features(()).item(INSTRUCTIONS)
        except CompileError as error:
            raise InputError(error.summary.replace(folder, "")) from None
        except PassError as error:
            raise InputError(re.sub(r"^<stdin>:[\d:]* *", "", str(error))) from None
        if not instructions:
            raise InputError("the file is empty; give one that defines a function (GCC drops unused static ones)")
        return Reading(text, instructions, options)
