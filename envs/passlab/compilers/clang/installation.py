"""Finds the clang to use: the user's own, or a pinned one."""

import functools
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from passlab.builds.clang import ClangCompile
from passlab.builds.commands import identify
from passlab.compilers.llvm22.installation import PINNED, VERSION
from passlab.errors import InputError

CURRENT = "current"
OLDEST = ClangCompile.OLDEST


class Compiler(NamedTuple):
    """A current clang, as one program needs it. Its `repr` is part of a program's digest, so it must not change."""

    clang: str
    """Its path, or `current` for the pinned one."""
    version: str
    arguments: tuple[str, ...] = ()
    """Those of the program's flags that still matter once it is IR."""
    stageable: bool = True
    """False if its flags need the object to come from one command."""


def path_of(clang: str) -> str:
    """A `Compiler` names the pinned clang by a word, since each node has it in a place of its own."""
    return str(PINNED.ensure() / "bin" / "clang") if clang == CURRENT else clang


@functools.cache
def usable(name: str) -> Compiler | None:
    """None unless the name or path is that of a clang that is new enough."""
    if name == CURRENT:
        return Compiler(CURRENT, VERSION)
    path = shutil.which(name)
    version = identify([path])[0] if path else ""
    if not path or not version or int(version.partition(".")[0]) < OLDEST:
        return None
    return Compiler(str(Path(path).absolute()), version)


def find_clang(name: str) -> Compiler:
    if compiler := usable(name):
        return compiler
    raise InputError(
        f"'{name}' is not clang {OLDEST} or newer: give its path, or `{CURRENT}` for a pinned clang {VERSION}"
    )


@functools.cache
def options_of(clang: str) -> frozenset[str]:
    """The names that this clang takes after -mllvm."""
    command = [clang, "-x", "c", "-c", "/dev/null", "-o", "/dev/null", "-mllvm", "--help-list-hidden"]
    listing = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return frozenset(re.findall(r"^  --?([\w-]+)", listing, re.MULTILINE))
