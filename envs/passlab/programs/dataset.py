"""A dataset, which is a named folder of programs, and the source files that it consists of."""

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
    """A file from which a toolchain will read a program."""

    name: str
    uri: str
    suite: str
    path: Path
    flags: tuple[str, ...] = ()
    required: bool = False
    """Whether the user named this very file, so that a fault in it stops the command."""
    may_be_empty: bool = False
    """Whether a module without any instruction is accepted."""
    toolchain: str = DEFAULT_TOOLCHAIN


def program_files(folder: Path) -> Iterator[str]:
    """The paths of the programs in a folder and below it. Hidden files, as editors and macOS leave, are skipped."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        # A file with its suffix in capitals is listed too, so that the loader refuses it with a message.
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
    """Whether the user's flags apply. A dataset that ignores them has the same programs for everyone."""
    flags: tuple[str, ...] = ()
    """The compiler flags that the dataset's C and C++ files need."""

    @property
    def installed(self) -> bool:
        return isinstance(self.location, Path) or self.location.installed

    def install(self) -> Path:
        """Installs the dataset if that is needed, and returns the folder of its programs."""
        root = self.location if isinstance(self.location, Path) else self.location.ensure()
        return root / self.subfolder

    @cached_property
    def _files(self) -> dict[str, str]:
        folder = self.install()
        start = len(str(folder)) + 1
        return {path[start:].rpartition(".")[0]: path for path in sorted(program_files(folder))}

    @property
    def size(self) -> int | None:
        """The number of programs, or None for a generator of endlessly many."""
        return len(self._files)

    def members(self) -> list[str]:
        return list(self._files)

    def sample(self, count: int) -> list[str]:
        """The names of `count` programs. The choice looks random, and is the same on every machine."""
        shuffled = sorted(self.members(), key=lambda name: sha256(os.fsencode(name)).digest())
        return sorted(shuffled[:count])

    def path(self, member: str) -> Path:
        if member not in self._files:
            raise unknown(f"program of {self.name}", member, self._files)
        return Path(self._files[member])

    def source(self, member: str, flags: tuple[str, ...] = ()) -> Source:
        name = f"{self.name}/{member}"
        flags = flags if self.takes_flags else self.flags
        return Source(name, f"benchmark://{name}", self.name, self.path(member), flags)
