"""A program, as a value that can travel to any sandbox."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

LLVM_10 = "llvm-10.0.0"


@dataclass(frozen=True)
class Invocation:
    """How to link and run a program. Files are (name, content) pairs, since sandboxes share no disk."""

    arguments: tuple[str, ...] = ()
    stdin: bytes = b""
    inputs: tuple[tuple[str, bytes], ...] = ()
    library_files: tuple[tuple[str, bytes], ...] = ()
    library_names: tuple[str, ...] = ()
    seconds: float = 10.0


class Compiler(NamedTuple):
    """A current clang, as one program needs it."""

    clang: str
    """Its path, or `current` for the pinned one."""
    version: str
    arguments: tuple[str, ...] = ()
    """Those of the program's flags that still matter once it is IR."""
    stageable: bool = True
    """False if its flags need the object to come from one command."""


@dataclass(frozen=True)
class Program:
    name: str
    """`cbench-v1/qsort` for a program of a dataset, and the path as given for a file."""
    uri: str
    """`benchmark://cbench-v1/qsort` or `file:///...`, as in the leaderboard's CSV."""
    suite: str
    bitcode: bytes = field(repr=False)
    instructions: int
    invocation: Invocation = field(default=Invocation(), repr=False)
    load_seconds: float = field(default=0.0, compare=False)
    """The CPU time that compiling and reading it took."""
    compiler: Compiler | None = None
    """Set for a program of the current toolchain, whose `bitcode` is IR as text."""

    @property
    def toolchain(self) -> str:
        return toolchain_name(self.compiler)

    @cached_property
    def digest(self) -> str:
        """Names the content, by which sandboxes cache it."""
        facts = repr(self.invocation) + (repr(self.compiler) if self.compiler else "")
        return hashlib.sha256(self.bitcode + facts.encode()).hexdigest()[:32]


def toolchain_name(compiler: Compiler | None) -> str:
    """As results and weights record it."""
    return f"clang-{compiler.version}" if compiler else LLVM_10


def corpus_hash(programs: Iterable[Program]) -> str:
    """Equal for two sets of programs with the same content, whatever their names and order."""
    return hashlib.sha256("".join(sorted(program.digest for program in programs)).encode()).hexdigest()[:16]
