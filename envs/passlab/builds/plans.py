"""Asks a compiler what a command means, with `-###`."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from passlab.builds import gcc
from passlab.builds.choices import LTO, RETIRED, Choices, values
from passlab.builds.clang import ClangCompile
from passlab.builds.commands import Words, assignments, expand, split_words, split_wrappers, value_of, with_options
from passlab.builds.compiles import Compile
from passlab.builds.tools import CompileError, Runner

FAMILIES: dict[str, type[Compile]] = {family.FAMILY: family for family in (ClangCompile, gcc.GccCompile)}

_JOB = re.compile(r'^ (?!\(in-process\))((?:"(?:\\.|[^"\\])*"|[^"\n])+)', re.MULTILINE | re.DOTALL)
_VERSION = re.compile(r"\b(clang|gcc) version (\d+\.\d+\.\d+)")
_TARGET = re.compile(r"^Target: (\S+)", re.MULTILINE)
# These only change how the jobs pass their work on.
_PLUMBING = re.compile(r"-pipe|--?save-temps(=.*)?|-no-integrated-cpp|-v")
_ASSEMBLER = re.compile(r"(.*[-/])?as")


class Plan(NamedTuple):
    """What one command does."""

    command: Words
    """The compiler and its arguments, without wrappers and with response files read."""
    runner: Runner
    family: str
    version: str
    driver_target: str
    compiles: tuple[Compile, ...]
    linker: Words
    """The linker's job, if the command links."""

    @property
    def quiet(self) -> Words:
        return FAMILIES[self.family].QUIET

    @property
    def image(self) -> str:
        """The path that the link writes."""
        return value_of(self.linker, "-o") or "a.out"

    def with_options(self, *options: str) -> "Plan":
        return _ask(tuple(with_options(self.command, *options)), self.runner)

    def for_size(self) -> "Plan":
        """The same command at the level that choices are made on top of."""
        level = self.compiles[0].SIZE_LEVEL
        return self if all(each.level == level for each in self.compiles) else self.with_options(level)


def link_options(family: str, choices: Choices) -> list[str]:
    """The driver's options for an image's choices."""
    choices = tuple(choice for choice in choices if choice not in RETIRED)
    generated = FAMILIES[family].link_flags(choices) if LTO in choices else []
    return [*generated, *(f"-Wl,{option}" for option in values(choices, "link"))]


def plan(words: Sequence[str], folder: str | None = None) -> Plan:
    """Raises CompileError if the program is neither clang nor GCC, or if it rejects the command."""
    wrappers, (compiler, *arguments) = split_wrappers(words)
    return _ask((compiler, *expand(arguments, folder or ".")), Runner(folder, assignments(wrappers)))


def _ask(command: Words, runner: Runner) -> Plan:
    arguments = [word for word in command[1:] if not _PLUMBING.fullmatch(word)]
    try:
        answer = os.fsdecode(runner.run([command[0], "-###", *arguments]).stderr)
    except CompileError as error:
        raise CompileError(error.summary) from None
    version = _VERSION.search(answer)
    target = _TARGET.search(answer)
    if not version or not target:
        raise CompileError(f"{command[0]} is neither clang nor GCC")
    if fault := re.search(r"^\S+: (fatal )?error: .*", answer, re.MULTILINE):
        raise CompileError(fault[0])

    # GCC stores the assembler's options in an LTO object, and its driver passes them on in this variable.
    for_assembler = tuple(re.findall(r"^(COLLECT_AS_OPTIONS)=(.*)", answer, re.MULTILINE)[:1])
    inner = replace(runner, environment=runner.environment + for_assembler)
    jobs = [tuple(split_words(line)) for line in _JOB.findall(answer)]
    compiles: list[Compile] = []
    for job, following in zip(jobs, [*jobs[1:], ()], strict=False):
        takes_output = value_of(job, "-o") in following
        assembler = following if takes_output and _ASSEMBLER.fullmatch(following[0]) else ()
        if job[1:2] == ("-cc1",):
            compiles.append(ClangCompile(job, assembler, job[-1], version[2], value_of(job, "-triple"), runner))
        elif re.search(r"/cc1\w*$", job[0]):
            compiles.append(gcc.GccCompile(job, assembler, gcc.source_of(job, command), version[2], target[1], inner))
    links = jobs and re.search(r"(^|[-/])(ld|lld|mold|collect2)([-.][\w.-]+)?$", jobs[-1][0])
    return Plan(command, runner, version[1], version[2], target[1], tuple(compiles), jobs[-1] if links else ())
