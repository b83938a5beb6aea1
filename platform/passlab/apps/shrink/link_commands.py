"""Finds a build's link command: as the user gives it, in a build folder, or by watching a build run."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from passlab.apps.shrink.database import Unit
from passlab.builds.commands import value_of
from passlab.builds.launcher import RECORDING
from passlab.builds.linking import Link, simple_commands
from passlab.builds.plans import plan
from passlab.builds.tools import CompileError, Runner
from passlab.errors import InputError, PasslabError, unknown

_COMPILER = re.compile(r"([\w.-]+-)?(cc|c\+\+|gcc|g\+\+|clang(\+\+)?)(-[\d.]+)?")
# A recorded build prints there, since standard output is for results.
_STANDARD_ERROR = 2
# The shim notes its folder and its command, and leaves PATH as it was, so that a wrapper is not noted twice.
_SHIM = """#!/bin/sh
printf '%s\\0' "$PWD" {compiler} "$@" > "$(mktemp {log}/XXXXXXXX)"
PATH={path} exec {compiler} "$@"
"""


def given_link(command: str, folder: Path, option: str = "--link") -> Link:
    try:
        return Link.parse(command, folder)
    except CompileError as error:
        raise InputError(f"{option}: {error.summary}") from None


class _LinkLine(NamedTuple):
    output: str
    command: str
    """For the shell."""
    folder: Path


def _names(link: _LinkLine) -> list[str]:
    """What a user may call the target that this link makes, from the most to the least exact."""
    name = Path(link.output).name
    stem = re.sub(r"\.(elf|axf|out|so[.\d]*)$", "", name)
    library = stem.removeprefix("lib") if ".so" in name else stem
    # CMake keeps a target's objects in a folder that is named for it, whatever the image is called.
    cmake_targets = re.findall(r"CMakeFiles/([^/\s]+)\.dir/", link.command)[:1]
    return [link.output, name, stem, library, *cmake_targets]


def _link_named(target: str, links: Sequence[_LinkLine]) -> _LinkLine:
    """The first of the links that the name fits best."""
    fitting = [link for link in links if target in _names(link)]
    if not fitting:
        raise unknown("target", target, sorted({Path(link.output).name for link in links}))
    return min(fitting, key=lambda link: _names(link).index(target))


def _output_of(line: str) -> str:
    with suppress(ValueError):
        return next(filter(None, (value_of(words, "-o") for words in simple_commands(line))), "")
    return ""


def _link_lines(folder: Path) -> list[tuple[str, Path]]:
    """Every command of a build folder that may be a link, with the folder that it runs in."""
    if not (folder / "build.ninja").is_file():
        return [(path.read_text(), path.parents[2]) for path in sorted(folder.glob("**/CMakeFiles/*.dir/link.txt"))]
    try:
        rules = Runner(str(folder)).run(["ninja", "-t", "rules"]).stdout.decode().split()
        linking = [rule for rule in rules if re.search("LINK|link", rule) and "STATIC" not in rule] or rules
        edges = json.loads(Runner(str(folder)).run(["ninja", "-t", "compdb", "-x", *linking]).stdout)
    except CompileError as error:
        raise InputError(f"--target: {error.summary}") from None
    return [(edge["command"], folder) for edge in edges if " -c " not in edge["command"]]


def target_link(target: str, folder: Path) -> Link:
    """The link of a target of a CMake, Meson or Ninja build folder."""
    links = [_LinkLine(_output_of(line), line, where) for line, where in _link_lines(folder)]
    links = [link for link in links if link.output]
    if not links:
        raise InputError(f"{folder} is not a CMake, Meson or Ninja build folder that links anything: use --link")
    link = _link_named(target, links)
    return given_link(link.command, link.folder, "--target")


def _watch(command: str) -> list[list[str]]:
    """Runs a build with a shim in front of each compiler on PATH, and returns each call's folder and words."""
    names = {path.name for folder in os.get_exec_path() for path in Path(folder).glob("*")}
    with tempfile.TemporaryDirectory(prefix="passlab-") as scratch:
        log = Path(scratch, "log")
        log.mkdir()
        shims = Path(scratch, "bin")
        shims.mkdir()
        for name in names - {"passlab-cc"}:
            if _COMPILER.fullmatch(name) and (compiler := shutil.which(name)):
                fields = {"compiler": compiler, "log": str(log), "path": os.environ.get("PATH", "")}
                (shims / name).write_text(_SHIM.format(**{key: shlex.quote(text) for key, text in fields.items()}))
                (shims / name).chmod(0o755)
        environment = os.environ | {"PATH": os.pathsep.join([str(shims), *os.get_exec_path()]), RECORDING: "1"}
        if status := subprocess.call(command, shell=True, env=environment, stdout=_STANDARD_ERROR):
            raise PasslabError(f"the build to record ended with status {status}: mend it first")
        notes = sorted(log.iterdir(), key=lambda path: path.stat().st_mtime_ns)
        return [os.fsdecode(path.read_bytes()).split("\0")[:-1] for path in notes]


def recorded_build(command: str, target: str | None) -> tuple[list[Unit], Link | None]:
    """The compiles of a build, and its last link or that of the target."""
    units: list[Unit] = []
    links: list[_LinkLine] = []
    for folder, *words in _watch(command):
        with suppress(CompileError):  # A probe of the compiler names files that are gone by now.
            asked = plan(words, folder)
            compiles = (
                each for each in asked.compiles if not each.makes_no_object and Path(folder, each.source).is_file()
            )
            units += [Unit.of(folder, each.source, words) for each in compiles]
            if asked.linker and Path(folder, asked.image).is_file():
                links.insert(0, _LinkLine(asked.image, shlex.join(words), Path(folder)))
    if not units:
        raise InputError(
            "the build compiled nothing through a compiler on PATH: have it start afresh, as `make -B` does, "
            "and call the compiler by its bare name, with its folder on PATH"
        )
    if not links and not target:
        return units, None
    link = _link_named(target, links) if target else links[0]
    return units, Link.of(shlex.split(link.command), link.folder)
