"""Reads the files of a build, from compile_commands.json or from plain sources and flags."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from passlab.builds.commands import C_SUFFIXES, Command, expand, split_compiler
from passlab.compilers.clang.installation import CURRENT, Compiler, find_clang, usable
from passlab.errors import InputError
from passlab.files import read_within
from passlab.programs.sources import ProgramNames, as_list

_MOST_MEGABYTES = 256
_CROSS = re.compile(r"(\w+(?:-\w+){1,3})-(?:gcc|g\+\+|cc|c\+\+)(?:-[\d.]+)?")


@dataclass(frozen=True)
class Unit:
    """One compile of one file."""

    source: str
    """Its absolute path."""
    folder: str
    written: str = ""
    """The source as its command spells it, which is what `__FILE__` and debug info hold."""
    arguments: tuple[str, ...] = ()
    compiler: Compiler | None = None
    named: str = ""
    """The compiler that the entry names."""
    skipped: str = ""
    error: str = ""

    @property
    def command(self) -> Command:
        return Command(self.arguments)


def _unit(folder: str, file: str, words: Sequence[str], clang: Compiler | None) -> Unit:
    source = os.path.normpath(Path(folder, file))
    front, arguments = split_compiler(words)
    try:
        command = Command(arguments := expand(arguments, folder))
    except (OSError, ValueError) as error:
        return Unit(source, folder, error=f"cannot read its response file: {error}")
    written = next((name for name in command.inputs if os.path.normpath(Path(folder, name)) == source), file)
    if obstacle := command.obstacle(written):
        return Unit(source, folder, skipped=obstacle)
    if not Path(folder).is_dir():
        return Unit(source, folder, error=f"its directory, {folder}, does not exist: configure the build again")
    named = str(Path(folder, front[-1])) if "/" in front[-1] else front[-1]
    own = usable(named) if not clang or "clang" in named else None
    compiler = clang or own or find_clang(CURRENT)
    # The name of a compiler says things too: its target, and whether a .c file is C++.
    name = Path(named).name
    cross = _CROSS.fullmatch(name) or (compiler != own and re.fullmatch(r"(\w+(?:-\w+){1,3})-clang.*", name))
    implied = [f"--target={cross[1]}"] if cross else []
    implied += ["--driver-mode=g++"] if compiler != own and "++" in name else []
    return Unit(source, folder, written, (*implied, *arguments), compiler, named)


def _entry(entry: Any, base: Path, clang: Compiler | None) -> Unit:
    if not isinstance(entry, dict) or not isinstance(entry.get("file"), str):
        raise ValueError("it has no `file`")
    words = entry.get("arguments") or entry.get("command")
    words = shlex.split(words) if isinstance(words, str) else words
    if not (isinstance(words, list) and words and all(isinstance(word, str) and "\0" not in word for word in words)):
        raise ValueError("it has neither `arguments` nor a `command`")
    return _unit(os.path.normpath(base / str(entry.get("directory", ""))), entry["file"], words, clang)


def _database(path: Path, clang: Compiler | None) -> list[Unit]:
    try:
        entries = json.loads(read_within(path, _MOST_MEGABYTES))
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: it is not JSON in UTF-8 ({error}): have your build write it again") from None
    if not isinstance(entries, list) or not entries:
        raise InputError(f"{path}: it lists no compile commands; have CMake, Meson or Bear write it")
    units = []
    for number, entry in enumerate(entries, 1):
        try:
            units.append(_entry(entry, path.absolute().parent, clang))
        except ValueError as error:
            raise InputError(f"{path}, entry {number}: {error}") from None
    return units


def read_units(paths: ProgramNames, flags: Sequence[str], clang: str | None) -> list[Unit]:
    """Each path is a compilation database, a folder that holds one, or a source file. Equal entries count once."""
    chosen, units = find_clang(clang) if clang else None, []
    for path in map(Path, as_list(paths)):
        if path.is_dir() or path.suffix.lower() == ".json":
            if flags:
                raise InputError(f"{path} gives each file its flags: --flags, -I and -D are for plain source files")
            units += _database(path / "compile_commands.json" if path.is_dir() else path, chosen)
        elif not path.is_file() or not path.name.endswith(C_SUFFIXES):
            cause = "its name is not that of a C or C++ file" if path.exists() else "no such file"
            raise InputError(f"{path}: {cause}; give a compile_commands.json, or source files")
        else:
            written = os.path.join(".", path) if str(path).startswith(("-", "@")) else str(path)  # noqa: PTH118
            units.append(_unit(str(Path.cwd()), written, ["clang", *flags, "-c", written], chosen))
    return list(dict.fromkeys(units))
