"""A program, as a value that can travel to any sandbox."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

DEFAULT_TOOLCHAIN = "llvm-10"


@dataclass(frozen=True)
class Invocation:
    """How to link and run a program. Files are (name, content) pairs, since sandboxes share no disk."""

    arguments: tuple[str, ...] = ()
    stdin: bytes = b""
    inputs: tuple[tuple[str, bytes], ...] = ()
    library_files: tuple[tuple[str, bytes], ...] = ()
    library_names: tuple[str, ...] = ()
    seconds: float = 10.0


@dataclass(frozen=True)
class Program:
    name: str
    """`cbench-v1/qsort` for a program of a dataset, and the path as given for a file."""
    uri: str
    """`benchmark://cbench-v1/qsort` or `file:///...`, as in the leaderboard's CSV."""
    suite: str
    ir: bytes = field(repr=False)
    """The unoptimised program, in the form that its toolchain reads."""
    instructions: int
    invocation: Invocation = field(default=Invocation(), repr=False)
    load_seconds: float = field(default=0.0, compare=False)
    """The CPU time that it took to compile and read the program."""
    toolchain: str = DEFAULT_TOOLCHAIN
    options: Any = None
    """What the toolchain needs beside the IR to build the program, such as flags."""
    export_options: Any = field(default=None, compare=False, repr=False)
    """What the toolchain needs to hand an optimised build back to the user. It has no effect on any search."""

    @cached_property
    def digest(self) -> str:
        """A hash of the content. Caches and stored sweeps depend on it, so the way it is computed must not change."""
        facts = repr(self.invocation)
        if self.options:
            facts += repr(self.options)
        elif self.toolchain != DEFAULT_TOOLCHAIN:
            facts += self.toolchain
        return hashlib.sha256(self.ir + facts.encode()).hexdigest()[:32]


def corpus_hash(programs: Iterable[Program]) -> str:
    """A hash of the programs' content, which does not depend on their names or their order."""
    return hashlib.sha256("".join(sorted(program.digest for program in programs)).encode()).hexdigest()[:16]
