"""Turns a file into a program of the current toolchain. This runs inside sandboxes."""

import re
from collections.abc import Sequence
from pathlib import Path

from passlab.builds.commands import Command
from passlab.builds.stages import CompileError, front_end
from passlab.compilers.clang.installation import Compiler, path_of
from passlab.errors import InputError

_DEFINITION = re.compile(
    rb"^(define .*\)(?: (?:local_)?unnamed_addr)?)(?=[^()\n]*(?: personality .*)?\{$)", re.MULTILINE
)
_INSTRUCTION = re.compile(rb"^  [%a-z]", re.MULTILINE)


def count_instructions(ir: bytes) -> int:
    return len(_INSTRUCTION.findall(ir))


def for_command(compiler: Compiler, command: Command) -> Compiler:
    return compiler._replace(arguments=tuple(command.for_ir()), stageable=command.stageable)


def read_ir(path: Path, clang: str, flags: Sequence[str]) -> tuple[bytes, int]:
    """What -Oz would start from, and its instruction count."""
    try:
        ir = front_end([path_of(clang), *Command(flags).pure(str(path)), f"-ffile-prefix-map={path.parent}/=", "-g0"])
    except CompileError as error:
        lines = str(error).replace(f"{path.parent}/", "").splitlines()
        raise InputError(next((line for line in lines if "error" in line), lines[0])) from None
    if path.suffix in (".ll", ".bc") and b" optnone" not in ir:  # a front end says -Oz by these attributes
        ir = _DEFINITION.sub(rb"\1 minsize optsize", ir)
    ir = re.sub(rb"\A; ModuleID = .*\n(source_filename = .*\n)?", b"", ir)
    if not (instructions := count_instructions(ir)):
        raise InputError("the module is empty; give one that defines a function (clang drops unused static ones)")
    return ir, instructions
