"""Compiles a C file, and reads one function of it as a definition."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from passlab.compilers.modules import PassError
from passlab.errors import InputError, unknown
from passlab.files import read_within
from passlab.synthesis.definitions.listings import UnsupportedError, function_lines, location_of, parse_listing
from passlab.synthesis.definitions.signatures import DebugInfo, Signature
from passlab.synthesis.definitions.unrolling import unroll
from passlab.synthesis.functions import Function
from passlab.synthesis.proofs import Specification
from passlab.synthesis.tools import run_pinned

ENTRY = "passlab_entry"
"""A variable with the function's address. It is added to the user's file so that clang keeps a static function."""
_MOST_MEGABYTES = 4


class Baseline(NamedTuple):
    """The function as `clang -O3` compiles it."""

    module: str
    instructions: int
    """Its instructions other than `ret`, each counted once even if it is in a loop or is a call."""
    straight_line: bool
    """Whether it has no branch, call or load, like the code that passlab writes."""


@dataclass(frozen=True)
class Definition:
    signature: Signature
    specification: Specification
    module: str
    """The file's unoptimised IR."""
    baseline: Baseline


def unrolled(module: str, name: str) -> Function | None:
    """The straight-line form of a function in optimised IR, if it has one. Nothing has been proved about it."""
    with suppress(UnsupportedError):
        return unroll(parse_listing(function_lines(module, name) or [""])).result
    return None


def _compile(path: Path, flags: Sequence[str], source: str) -> str:
    """The IR of the file, followed by `source`."""
    arguments = ["-xc", "-S", "-emit-llvm", "-w", "-fgnu89-inline", "-include", str(path.absolute()), *flags]
    return run_pinned("clang", arguments, source).decode(errors="replace")


def _missing_function(path: Path, name: str, flags: Sequence[str]) -> InputError:
    """The error for a file that does not compile, or that does not define the function."""
    try:
        module = _compile(path, [*flags, "-femit-all-decls"], "")
    except PassError as error:
        return InputError(str(error))
    names = re.findall(r"^define [^@\n]*@([^\W_]\w*)\(", module, re.MULTILINE)
    return InputError(f"{path}: {unknown('function', name, names) if names else 'it defines no function'}")


def _instructions_that_run(body: list[str]) -> list[str]:
    """A function's instructions without `ret`, and without the assumptions and whatever only they need."""
    lines = [line for line in body if not line.endswith(":") and "@llvm.assume" not in line]
    while True:
        used = {register for line in lines for register in re.findall(r"%\d+", line.rpartition(" = ")[2])}
        needed = [line for line in lines if " = " not in line or line.partition(" = ")[0] in used]
        if needed == lines:
            return [line for line in lines if not line.startswith("ret ")]
        lines = needed


def read_definition(path: Path, name: str, flags: Sequence[str] = ()) -> Definition:
    """Raises InputError, with the line at fault, unless the function is pure integer code with bounded loops."""
    read_within(path, _MOST_MEGABYTES)
    keep = f"void *{ENTRY} = (void *){name};\n"
    lines = None
    if name.isidentifier():
        with suppress(PassError):
            module = _compile(path, [*flags, "-O0", "-g", "-fdebug-compilation-dir=/"], keep)
            lines = function_lines(module, name)
    if not lines:
        raise _missing_function(path, name, flags)

    debug_info = DebugInfo(module)
    function = location_of(lines[0])
    try:
        signature = debug_info.signature(function)
        listing = parse_listing(lines)
        if [operand.width for operand in listing.parameters] != [type.width for type in signature.parameters]:
            raise UnsupportedError("it has no prototype: give its parameters their types inside the parentheses")
        specification = unroll(listing)
    except UnsupportedError as error:
        location = error.location if debug_info.field(error.location, "line") not in ("", "0") else function
        file = Path("/", debug_info.file_of(location))
        place = f"{path if file == path.absolute() else file}:{debug_info.field(location, 'line')}"
        raise InputError(f"{place}: cannot synthesize {name}, because {error}") from None

    optimised = _compile(path, [*flags, "-O3"], keep)
    counted = _instructions_that_run((function_lines(optimised, name) or [])[1:])
    straight_line = not any(re.search(r"\b(br|switch|call|load)\b", line) for line in counted)
    return Definition(signature, specification, module, Baseline(optimised, len(counted), straight_line))
