"""Turns files into programs, inside sandboxes, since a bad file can crash LLVM."""

import codecs
import logging
import os
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from passlab.compilers import toolchain
from passlab.compilers.current.commands import Command
from passlab.compilers.current.loading import for_command, read_ir
from passlab.compilers.features import INSTRUCTIONS
from passlab.compilers.jobs import DEATH, Job, Pool
from passlab.compilers.modules import InvalidModuleError, PassError
from passlab.compilers.objects import run_tool
from passlab.errors import InputError
from passlab.programs.dataset import Source
from passlab.programs.program import Compiler, Program
from passlab.programs.sources import find_sources

MAX_FILE_BYTES = 256 << 20
# CompilerGym's meaning of "unoptimised": the IR that the optimiser would be given, without `optnone`.
UNOPTIMISED = ("-O1", "-Xclang", "-disable-llvm-passes", "-Xclang", "-disable-llvm-optzns")
_BITCODE_MAGIC = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_NEWER_IR = re.compile(r"\b(ptr|noundef|poison|mustprogress|memory\(|sret\(|Producer: '\D*(1[1-9]|[2-9]\d))")
_FOR_NEWER_IR = f"it is from a newer LLVM than {toolchain.VERSION}, so give passlab the C or C++ source instead"

logger = logging.getLogger(__name__)


def compile_source(path: Path, flags: Sequence[str] = (), level: Sequence[str] = UNOPTIMISED) -> bytes:
    """Bitcode for a C or C++ file. Raises PassError with clang's first error."""
    command = toolchain.compile_command(cxx=path.suffix != ".c")
    # __FILE__ must not make the module depend on where the file lies.
    options = ["-c", "-emit-llvm", "-w", "-ferror-limit=1", f"-fmacro-prefix-map={path.parent}/="]
    return run_tool([*command, *options, *level, *flags, path, "-o", "-"])


def _read(path: Path, flags: Sequence[str]) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MB: split it")
        if path.suffix in (".ll", ".bc"):
            return path.read_bytes().removeprefix(codecs.BOM_UTF8)
        return compile_source(path, flags)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    except PassError as error:
        fix = "add its folder with -I" if "file not found" in str(error) else "correct the source or its flags"
        raise InputError(f"{str(error).replace(f'{path.parent}/', '')}; {fix}") from None


def _explain(message: str, data: bytes) -> str:
    cause = message.strip().partition("\n")[0].lstrip(": ").replace("error: ", "")
    if _NEWER_IR.search(message):
        return f"{_FOR_NEWER_IR} ({cause})"
    if data.startswith(_BITCODE_MAGIC):
        return f"the bitcode is truncated, corrupt or from a newer LLVM ({cause}); write it again with LLVM 10"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "it is UTF-16 text; save it as UTF-8"
    return f"it is not valid LLVM 10 IR ({cause}); correct it, or give passlab the C or C++ source"


def normalise(data: bytes, may_be_empty: bool = False) -> tuple[bytes, int]:
    """The bitcode that every episode starts from, and its instruction count. Runs in a sandbox."""
    from passlab.compilers.llvm.module import LlvmModule

    try:
        module = LlvmModule(data)
        module.normalise()
        module.verify()
    except InvalidModuleError as error:
        raise InputError(_explain(str(error), data)) from None
    if not (instructions := int(module.features()[INSTRUCTIONS])) and not may_be_empty:
        raise InputError("the module is empty; give one that defines a function (clang drops unused static ones)")
    return module.bitcode(), instructions


def _load(source: Source, folder: Path) -> tuple[bytes, int]:
    os.chdir(folder)  # which relative -I flags start from
    if source.compiler:
        return read_ir(source.path, source.compiler.clang, source.flags)
    return normalise(_read(source.path, source.flags), source.may_be_empty)


def load_sources(sources: Sequence[Source], pool: Pool) -> tuple[list[Program], dict[Source, str]]:
    """The programs, and why the others could not be loaded. The pool must be on this machine."""
    folder = Path.cwd()
    outcomes = pool.run([Job(partial(_load, source, folder)) for source in sources])
    programs, faults = [], {}
    for source, outcome in zip(sources, outcomes, strict=True):
        if outcome.value is not None:
            names = source.name, source.uri, source.suite
            compiler = source.compiler and for_command(source.compiler, Command(source.flags))
            programs.append(Program(*names, *outcome.value, load_seconds=outcome.cpu_seconds, compiler=compiler))
        elif outcome.error.startswith(DEATH):
            faults[source] = f"{outcome.error} while reading it; it may be corrupt or from a newer LLVM"
        else:
            faults[source] = outcome.error
    return programs, faults


def load_and_report(sources: Sequence[Source], pool: Pool) -> tuple[list[Program], dict[Source, str]]:
    """Like `load_sources`, but raises InputError for a bad file that is named by itself, or if all are bad."""
    programs, faults = load_sources(sources, pool)
    for source, fault in faults.items():
        if source.required or not programs:
            raise InputError(f"{source.name}: {fault}")
    return programs, faults


def load_usable(sources: Sequence[Source], pool: Pool) -> list[Program]:
    """Like `load_and_report`, but a bad file in a folder or dataset is logged and skipped."""
    programs, faults = load_and_report(sources, pool)
    for source, fault in faults.items():
        logger.warning("skipped %s: %s", source.name, fault)
    return programs


def load_programs(
    specs: Iterable[str | os.PathLike[str] | Program],
    pool: Pool,
    flags: Sequence[str] = (),
    compiler: Compiler | None = None,
) -> list[Program]:
    """The programs that files, folders and dataset names stand for."""
    given = list(specs)
    programs = [spec for spec in given if isinstance(spec, Program)]
    names = [spec for spec in given if not isinstance(spec, Program)]
    return programs + load_usable(find_sources(names, flags, compiler), pool) if names else programs
