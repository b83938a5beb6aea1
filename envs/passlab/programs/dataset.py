"""A named set of programs."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from passlab.errors import unknown
from passlab.programs.program import DEFAULT_TOOLCHAIN
from passlab.system.installation import Installation

SUFFIXES = (".bc", ".ll", ".c", ".cpp", ".cc", ".cxx")


@dataclass(frozen=True)
class Source:
    """A file that is to become a program."""

    name: str
    uri: str
    suite: str
    path: Path
    flags: tuple[str, ...] = ()
    required: bool = False
    """Named by itself, so that a fault in it stops the command."""
    may_be_empty: bool = False
    toolchain: str = DEFAULT_TOOLCHAIN
    """The toolchain that is to read it."""


def program_files(folder: Path) -> Iterator[str]:
    """The programs in a folder and below it, without hidden files such as editors and macOS leave."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        # A suffix in capitals is taken too, to be refused by name and not passed over.
        yield from (f"{parent}/{name}" for name in names if name.lower().endswith(SUFFIXES) and name[0] != ".")


@dataclass(frozen=True)
class Dataset:
    """Programs in a folder, each named by its path there without the suffix."""

    name: str
    description: str
    location: Path | Installation
    subfolder: str = ""
    licence: str = ""
    takes_flags: bool = False
    """Whether the user's flags apply to it. The others are the same programs for everyone."""
    flags: tuple[str, ...] = ()
    """What its C and C++ files need from the compiler."""

    @property
    def installed(self) -> bool:
        return isinstance(self.location, Path) or self.location.installed

    def install(self) -> Path:
        root = self.location if isinstance(self.location, Path) else self.location.ensure()
        return root / self.subfolder

    @cached_property
    def _files(self) -> dict[str, str]:
        folder = self.install()
        start = len(str(folder)) + 1
        return {path[start:].rpartition(".")[0]: path for path in sorted(program_files(folder))}

    @property
    def size(self) -> int | None:
        """None for a dataset without end."""
        return len(self._files)

    def members(self) -> list[str]:
        return list(self._files)

    def sample(self, count: int) -> list[str]:
        """The same `count` members on every machine."""
        return sorted(sorted(self.members(), key=lambda name: sha256(os.fsencode(name)).digest())[:count])

    def path(self, member: str) -> Path:
        if member not in self._files:
            raise unknown(f"program of {self.name}", member, self._files)
        return Path(self._files[member])

    def source(self, member: str, flags: tuple[str, ...] = ()) -> Source:
        name = f"{self.name}/{member}"
        flags = flags if self.takes_flags else self.flags
        return Source(name, f"benchmark://{name}", self.name, self.path(member), flags)
