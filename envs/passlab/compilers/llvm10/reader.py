"""Turns one file into the module that episodes start from. This runs inside sandboxes: a bad file can crash LLVM."""

import codecs
import functools
import os
import re
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from passlab.compilers.features import INSTRUCTIONS
from passlab.compilers.forks import call_apart
from passlab.compilers.llvm10 import installation
from passlab.compilers.modules import InvalidModuleError, PassError
from passlab.compilers.source_files import IR_SUFFIXES, ir_of
from passlab.compilers.toolchains import Reading
from passlab.compilers.tools import run_tool
from passlab.errors import InputError
from passlab.programs.dataset import Source
from passlab.system.clock import cpu_seconds

# CompilerGym's meaning of "unoptimised": the IR that the optimiser would be given, without `optnone`.
UNOPTIMISED = ("-O1", "-Xclang", "-disable-llvm-passes", "-Xclang", "-disable-llvm-optzns")

_OPTIONS = ("-c", "-emit-llvm", "-w", "-ferror-limit=1")
_BATCH_SECONDS = 4
_MOST_BATCH_SECONDS = 20
_BITCODE_MAGIC = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_NEWER_IR = re.compile(r"\b(ptr|noundef|poison|mustprogress|memory\(|sret\(|Producer: '\D*(1[1-9]|[2-9]\d))")
_FOR_NEWER_IR = f"it is from a newer LLVM than {installation.VERSION}, so give passlab the C or C++ source instead"


def _wherever(path: Path) -> str:
    """The flag that strips the file's folder from __FILE__, so that the module does not depend on its location."""
    return f"-fmacro-prefix-map={path.parent}/="


def compile_source(path: Path, flags: Sequence[str] = (), level: Sequence[str] = UNOPTIMISED) -> bytes:
    """Bitcode for a C or C++ file. Raises PassError with clang's first error."""
    command = installation.compile_command(cxx=path.suffix != ".c")
    return run_tool([*command, *_OPTIONS, _wherever(path), *level, *flags, path, "-o", "-"])


@functools.lru_cache(16)
def _front_end_arguments(cxx: bool, flags: tuple[str, ...]) -> list[str]:
    """The driver's arguments for `clang -cc1`, less the input file. Empty if it would fail or run other jobs."""
    command = [*installation.compile_command(cxx), *_OPTIONS, *UNOPTIMISED, "-xc++" if cxx else "-xc", *flags]
    done = subprocess.run([*command, os.devnull, "-o", "-", "-###"], capture_output=True, check=False)
    jobs = [line for line in os.fsdecode(done.stderr).splitlines() if line.startswith(' "')]
    if len(jobs) != 1 or b"error:" in done.stderr:
        return []
    words = [re.sub(r"\\(.)", r"\1", word) for word in re.findall(r'"((?:[^"\\]|\\.)*)"', jobs[0])]
    return [word for word in words[2:-1] if word != "-disable-free"] if words[-1] == os.devnull else []


def _compile_in_fork(path: Path, flags: tuple[str, ...]) -> bytes:
    from passlab.compilers.llvm10.front_end import compile_here

    arguments = _front_end_arguments(path.suffix != ".c", flags)
    if not (arguments and (bitcode := compile_here([*arguments, _wherever(path), str(path)]))):
        raise PassError("it does not compile")
    return bitcode


def _explain(message: str, data: bytes) -> str:
    cause = message.strip().partition("\n")[0].lstrip(": ").replace("error: ", "")
    if _NEWER_IR.search(message):
        return f"{_FOR_NEWER_IR} ({cause})"
    if data.startswith(_BITCODE_MAGIC):
        return f"the bitcode is truncated, corrupt or from a newer LLVM ({cause}); write it again with LLVM 10"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "it is UTF-16 text; save it as UTF-8"
    return f"it is not valid LLVM 10 IR ({cause}); correct it, or give passlab the C or C++ source"


def _normalise(data: bytes, may_be_empty: bool) -> Reading:
    from passlab.compilers.llvm10.exports import read_flags
    from passlab.compilers.llvm10.module import LlvmModule

    try:
        module = LlvmModule(data)
        flags = read_flags(module.address)
        module.normalise()
        module.verify()
    except InvalidModuleError as error:
        raise InputError(_explain(str(error), data)) from None
    if not (instructions := int(module.features()[INSTRUCTIONS])) and not may_be_empty:
        raise InputError("the module is empty; give one that defines a function (clang drops unused static ones)")
    return Reading(module.bitcode(), instructions, export_options=flags)


def read(source: Source, compile: Callable[[Path, tuple[str, ...]], bytes] = compile_source) -> Reading:
    """Raises InputError with the cause and the fix."""
    return _normalise(ir_of(source, compile), source.may_be_empty)


def read_many(sources: Sequence[Source]) -> dict[int, Reading]:
    """Reads sources in one fork for about _BATCH_SECONDS of CPU, and returns the readings by index in `sources`.

    Sources that fail or are not reached in time are left out: call `read` on those.
    """

    def read_all() -> dict[int, Reading]:
        readings = {}
        end = cpu_seconds() + _BATCH_SECONDS
        for place, source in enumerate(sources):
            with suppress(InputError):
                readings[place] = read(source, _compile_in_fork)
            if cpu_seconds() > end:
                break
        return readings

    for source in (source for source in sources if source.path.suffix not in IR_SUFFIXES):
        _front_end_arguments(source.path.suffix != ".c", source.flags)  # cached here, as the fork's cache is lost
    return call_apart(read_all, _MOST_BATCH_SECONDS)
