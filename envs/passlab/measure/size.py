"""Object size as a reward."""

from passlab.compilers.toolchains import find_toolchain
from passlab.programs.program import Program


def object_size(artifact: bytes, program: Program) -> int:
    """The bytes that the program's object adds to an image: its code, data and unwind tables."""
    return find_toolchain(program.toolchain).object_size(artifact, program)
