"""Reads the files of a build, from compile_commands.json or from plain sources and flags."""

import json
import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from passlab.builds.commands import C_SUFFIXES, Words, assignments, split_wrappers
from passlab.builds.recipes import located
from passlab.compilers.clang.stand_ins import StandIns
from passlab.errors import InputError
from passlab.files import read_within
from passlab.programs.sources import ProgramNames, as_list

DATABASE = "compile_commands.json"
_FOR_MAKE = "use --record 'make -B'"

_MOST_MEGABYTES = 256
# Every file's objects and preprocessed text stay in memory for the whole run.
_MOST_FILES = 10_000


@dataclass(frozen=True)
class Unit:
    """One compile of one file."""

    source: str
    """Its absolute path."""
    folder: str
    words: Words
    """Its command, without wrappers other than the variables that they set."""
    error: str = ""

    @classmethod
    def of(cls, folder: str, file: str, words: Sequence[str]) -> Unit:
        wrappers, (compiler, *arguments) = split_wrappers(words)
        compiler = os.path.normpath(Path(folder, compiler)) if "/" in compiler else compiler
        variables = [f"{name}={value}" for name, value in assignments(wrappers)]
        error = "" if Path(folder).is_dir() else f"its directory, {folder}, does not exist: configure the build again"
        return cls(located(str(Path(folder, file))), folder, (*variables, compiler, *arguments), error)


def _entry(entry: Any, base: Path) -> Unit:
    if not isinstance(entry, dict) or not isinstance(entry.get("file"), str) or "\0" in entry["file"]:
        raise ValueError("it has no `file`")
    words = entry.get("arguments") or entry.get("command")
    words = shlex.split(words) if isinstance(words, str) else words
    if not (isinstance(words, list) and words and all(isinstance(word, str) for word in words)):
        raise ValueError("it has neither `arguments` nor a `command`")
    if any("\0" in word for word in words):
        raise ValueError("its command holds a NUL character")
    return Unit.of(os.path.normpath(base / str(entry.get("directory", ""))), entry["file"], words)


def _database(path: Path) -> list[Unit]:
    try:
        entries = json.loads(read_within(path, _MOST_MEGABYTES))
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: it is not JSON in UTF-8 ({error}): have your build write it again") from None
    if not isinstance(entries, list) or not entries:
        raise InputError(f"{path}: it lists no compile commands; have CMake, Meson or Bear write it")
    units = []
    for number, entry in enumerate(entries, 1):
        try:
            units.append(_entry(entry, path.absolute().parent))
        except ValueError as error:
            raise InputError(f"{path}, entry {number}: {error}") from None
    return units


def _is_database(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".json"


def database_folder(paths: ProgramNames) -> Path:
    """The folder of the first compilation database, or the current one if there is none."""
    databases = [path for path in map(Path, as_list(paths)) if _is_database(path)]
    return next((path if path.is_dir() else path.parent for path in databases), Path()).absolute()


def choose_compilers(units: Iterable[Unit], stand_ins: StandIns) -> list[Unit]:
    """Equal entries count once."""
    distinct = dict.fromkeys(units)
    if len(distinct) > _MOST_FILES:
        fix = "split the database, and shrink each part into the same -o"
        raise InputError(f"the build has {len(distinct):,} compiles, and shrink takes at most {_MOST_FILES:,}: {fix}")
    result = []
    for unit in distinct:
        try:
            result.append(replace(unit, words=stand_ins.command_for(unit.words)))
        except InputError as error:
            result.append(replace(unit, error=str(error)))
    return result


def read_units(paths: ProgramNames, flags: Sequence[str], clang: str | None) -> list[Unit]:
    """Each path is a compilation database, a folder that holds one, or a source file."""
    stand_ins = StandIns(clang)
    units = []
    for path in map(Path, as_list(paths)):
        if _is_database(path):
            if flags:
                raise InputError(f"{path} gives each file its flags: --flags, -I and -D are for plain source files")
            if path.is_dir() and not (path / DATABASE).exists():
                raise InputError(f"{path} has no {DATABASE}: have CMake or Meson write one, or {_FOR_MAKE}")
            units += _database(path / DATABASE if path.is_dir() else path)
        elif not path.is_file() or not path.name.endswith(C_SUFFIXES):
            cause = "its name is not that of a C or C++ file" if path.exists() else "no such file"
            raise InputError(f"{path}: {cause}; give a {DATABASE} or source files, or {_FOR_MAKE}")
        else:
            written = f"./{path}" if str(path).startswith(("-", "@")) else str(path)
            units.append(Unit.of(str(Path.cwd()), written, [stand_ins.default_compiler, *flags, "-c", written]))
    return choose_compilers(units, stand_ins)
