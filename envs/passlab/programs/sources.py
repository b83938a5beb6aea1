"""Finds the source files that a spec stands for. Nothing here needs LLVM.

A spec is a file, a folder, a dataset, `dataset:COUNT`, or `benchmark://dataset/program`.
"""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from passlab.errors import InputError, unknown
from passlab.programs.catalogue import datasets
from passlab.programs.dataset import SUFFIXES, Dataset, Source, program_files
from passlab.programs.program import DEFAULT_TOOLCHAIN

MOST_PROGRAMS = 500_000

ProgramName = str | os.PathLike[str]
ProgramNames = ProgramName | Iterable[ProgramName]

_DATASET = re.compile(r"(?:(?:benchmark|generator)://)?(?P<name>[^/:]+)(?::(?P<count>\d+)|/(?P<member>.+?))?/?")


def as_list(names: ProgramNames) -> list[ProgramName]:
    """Wraps a single name or path in a list."""
    return [names] if isinstance(names, str | os.PathLike) else list(names)


def find_each(flags: Sequence[str] = (), toolchain: str = DEFAULT_TOOLCHAIN) -> Callable[[str], list[Source]]:
    """Returns a function from a spec to its sources. Over all its calls, it lists a dataset's folder only once."""
    known = datasets()
    words = tuple(shlex.split(flags) if isinstance(flags, str) else flags)

    def find(spec: str) -> list[Source]:
        sources = _find(spec, known, words)
        return [source if source.toolchain == toolchain else replace(source, toolchain=toolchain) for source in sources]

    return find


def find_sources(specs: ProgramNames, flags: Sequence[str] = (), toolchain: str = DEFAULT_TOOLCHAIN) -> list[Source]:
    """The sources of all the specs, without repeats. Raises InputError for a bad spec, or if there are none."""
    find = find_each(flags, toolchain)
    sources = list({source.uri: source for spec in as_list(specs) for source in find(os.fspath(spec))}.values())
    if not sources:
        raise InputError("there are no programs: give at least one file, folder or dataset")
    return sources


def path_in(uri: str) -> str:
    """The path in a URI such as `file:///a%20b.c`, as the file system spells it."""
    return unquote(uri.partition("://")[2], errors="surrogateescape")


def installs_itself(spec: str) -> bool:
    """Whether the spec names a dataset that any machine can install, as opposed to files on this machine."""
    match = _DATASET.fullmatch(spec)
    dataset = datasets().get(match["name"]) if match and not os.path.exists(spec) else None  # noqa: PTH110
    return dataset is not None and not isinstance(dataset.location, Path)


def _check_count(count: int, spec: str, fix: str) -> None:
    if count > MOST_PROGRAMS:
        raise InputError(f"{spec}: that is more than the limit of {MOST_PROGRAMS:,} programs; {fix}")


def _find(spec: str, known: dict[str, Dataset], flags: tuple[str, ...]) -> list[Source]:
    if not spec.strip():
        raise InputError("a program's name is empty: give a file, a folder or a dataset")
    path = Path(path_in(spec) if spec.startswith("file://") else spec).expanduser()
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        files = sorted(islice(program_files(path), MOST_PROGRAMS + 1))
        _check_count(len(files), spec, "name some of its subfolders")
        if not files:
            raise InputError(f"{spec}: the folder holds no programs ({', '.join(SUFFIXES)})")
        suite = path.resolve().name
        return [_file_source(file, suite, flags) for file in files]
    if os.path.isfile(path):  # noqa: PTH113
        if path.suffix not in SUFFIXES:
            raise InputError(f"{spec}: a program's name must end in one of {', '.join(SUFFIXES)}")
        return [_file_source(str(path), path.parent.resolve().name, flags, required=True)]
    match = _DATASET.fullmatch(spec)
    looks_like_path = "://" not in spec and (path.suffix or (match and match["member"]))
    if not match or (looks_like_path and match["name"] not in known):
        raise InputError(f"{spec}: no such file or folder; check the path, which starts from {Path.cwd()}")
    if match["name"] not in known:
        raise unknown("dataset or folder", match["name"], known)
    dataset = known[match["name"]]
    if match["member"]:
        return [replace(dataset.source(match["member"], flags), required=True)]
    count = int(match["count"]) if match["count"] else len(dataset.members())
    _check_count(min(count, dataset.size or count), spec, f"ask for fewer, as in {dataset.name}:1000")
    members = dataset.sample(count) if match["count"] else dataset.members()
    if not members:
        raise InputError(f"{spec}: that is no programs at all")
    return [dataset.source(member, flags) for member in members]


def _file_source(name: str, suite: str, flags: tuple[str, ...], required: bool = False) -> Source:
    absolute = Path(os.path.abspath(name))  # noqa: PTH100 (unlike Path.resolve, it keeps a link's own name)
    return Source(name.removeprefix("./"), absolute.as_uri(), suite, absolute, flags, required)
