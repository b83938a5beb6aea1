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

from passlab.apps.shrink.database import Unit
from passlab.builds.commands import value_of
from passlab.builds.launcher import RECORDING
from passlab.builds.linking import Link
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


def given_link(command: str, folder: Path) -> Link:
    try:
        return Link.parse(command, folder)
    except CompileError as error:
        raise InputError(f"--link: {error.summary}") from None


def _names(output: str, command: str) -> set[str]:
    """What a user may call the target that makes this file."""
    name = Path(output).name
    stem = re.sub(r"\.(elf|axf|out|so[.\d]*)$", "", name)
    cmake_targets = re.findall(r"CMakeFiles/([^/\s]+)\.dir/", command)[:1]
    return {output, name, stem, stem.removeprefix("lib") if ".so" in name else stem, *cmake_targets}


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
    lines = _link_lines(folder)
    outputs = [(found[1], line, where) for line, where in lines if (found := re.search(r" -o \"?([^\s\"]+)", line))]
    if not outputs:
        raise InputError(f"{folder} is not a CMake, Meson or Ninja build folder that links anything: use --link")
    for output, line, where in outputs:
        if target in _names(output, line):
            return given_link(line.strip(), where)
    raise unknown("target", target, sorted({Path(output).name for output, _, _ in outputs}))


def _watch(command: str) -> list[list[str]]:
    """Runs a build with a shim in front of each compiler on PATH, and returns each call's folder and words."""
    names = {path.name for folder in os.get_exec_path() for path in Path(folder).glob("*")}
    with tempfile.TemporaryDirectory(prefix="passlab-") as scratch:
        (log := Path(scratch, "log")).mkdir()
        (shims := Path(scratch, "bin")).mkdir()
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
    links: list[tuple[str, Sequence[str], str]] = []
    for folder, *words in _watch(command):
        with suppress(CompileError):  # A probe of the compiler names files that are gone by now.
            asked = plan(words, folder)
            compiles = (
                each for each in asked.compiles if not each.makes_no_object and Path(folder, each.source).is_file()
            )
            units += [Unit.of(folder, each.source, words) for each in compiles]
            output = value_of(asked.linker, "-o") or "a.out"
            if asked.linker and Path(folder, output).is_file():
                links.append((output, words, folder))
    if not units:
        raise InputError(
            "the build compiled nothing through a compiler on PATH: have it start afresh, as `make -B` does, "
            "and call the compiler by its bare name, with its folder on PATH"
        )
    named = [link for link in links if not target or target in _names(link[0], "")]
    if target and not named:
        raise unknown("target", target, [Path(output).name for output, _, _ in links])
    return units, Link.of(named[-1][1], Path(named[-1][2])) if named else None
