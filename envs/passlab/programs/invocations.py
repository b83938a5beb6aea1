"""The user's instructions for linking and running a program: its arguments, input files and libraries."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from pydantic import ConfigDict, Field

from passlab.files import read_within
from passlab.programs.program import Invocation, Program
from passlab.settings import Settings

_MOST_MEGABYTES = 64


class InvocationConfig(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    arguments: tuple[str, ...] = ()
    stdin: Path | None = None
    """A file to give the program as standard input."""
    inputs: tuple[Path, ...] = ()
    """Files to copy to where the program runs. A path below the current folder is kept; others keep only the name."""
    libraries: tuple[str, ...] = ()
    """Paths of .a, .o or .so files, or names as in -lNAME. The C, maths and C++ libraries are always there."""
    seconds: float = Field(10.0, gt=0)
    """The time limit of one run."""

    def read(self) -> Invocation:
        """Reads the files that the config names."""
        files = [Path(name) for name in self.libraries if "/" in name or name.endswith((".a", ".o", ".so"))]
        names = [name.removeprefix("-l") for name in self.libraries if Path(name) not in files]
        return Invocation(
            arguments=self.arguments,
            stdin=_read(self.stdin) if self.stdin else b"",
            inputs=tuple((_name_of_copy(path), _read(path)) for path in self.inputs),
            library_files=tuple((path.name, _read(path)) for path in files),
            library_names=tuple(names),
            seconds=self.seconds,
        )


def _name_of_copy(path: Path) -> str:
    return path.name if path.is_absolute() or ".." in path.parts else str(path)


def _read(path: Path) -> bytes:
    return read_within(path, _MOST_MEGABYTES)


def read_invocations(configs: Mapping[str, InvocationConfig]) -> dict[str, Invocation]:
    return {pattern: config.read() for pattern, config in configs.items()}


def invoked(program: Program, invocations: Mapping[str, Invocation]) -> Program:
    """The program with the first invocation whose key, as a shell pattern, matches the program's name or its end."""
    for pattern, invocation in invocations.items():
        if program.name == pattern or fnmatchcase(f"/{program.name}", f"*/{pattern}"):
            return replace(program, invocation=invocation)
    return program


def with_invocations(programs: Sequence[Program], configs: Mapping[str, InvocationConfig]) -> list[Program]:
    invocations = read_invocations(configs)
    return [invoked(program, invocations) for program in programs]
