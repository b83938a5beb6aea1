"""Turns one file into the module that episodes start from. This runs inside sandboxes: a bad file can crash LLVM.

IR is taken as it is, with nothing stripped, so that an answer's pipeline also works on the user's own file.
"""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from passlab.compilers.llvm22 import installation, targets
from passlab.compilers.llvm22.module import Llvm22Module
from passlab.compilers.modules import InvalidModuleError, PassError
from passlab.compilers.source_files import ir_of
from passlab.compilers.tools import run_tool
from passlab.errors import InputError
from passlab.programs.dataset import Source

_FRONT_END = ("-Oz", "-Xclang", "-disable-llvm-passes", "-c", "-emit-llvm", "-w", "-ferror-limit=1")
_BITCODE_MAGIC = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_TYPED_POINTER = re.compile(rb"[\w\"\]>)}]\*+[ ,)]")
# Where bitcode's error message, or the text of a module, names the LLVM that wrote it.
_PRODUCER = re.compile(rb"Producer: '\D*(\d+)|\"[^\"\n]*(?:clang|LLVM) version (\d+)")


def _compile(path: Path, flags: Sequence[str]) -> bytes:
    """The IR that `clang -Oz` would optimise. It does not depend on the folder in which the file lies."""
    placeless = [f"-ffile-prefix-map={path.parent}/="]
    try:
        bitcode = run_tool([installation.tool("clang"), *_FRONT_END, *placeless, *flags, path, "-o", "-"])
    except PassError as error:
        if triple := re.search(r"unknown target triple '(.*?)'|compatible with triple \"(.*?)\"", str(error)):
            raise targets.unsupported(triple[1] or triple[2]) from None
        raise
    module = Llvm22Module(bitcode)
    module.set_source_name(path.name)
    return module.bitcode()


def _parse(data: bytes) -> Llvm22Module:
    """LLVM 22 reads the bitcode of every older LLVM, but not all of their text. LLVM 10 assembles the oldest text."""
    try:
        return Llvm22Module(data)
    except InvalidModuleError:
        if not data.startswith(_BITCODE_MAGIC) and _TYPED_POINTER.search(data):
            from passlab.compilers.llvm10.module import LlvmModule

            with suppress(InvalidModuleError):
                return Llvm22Module(LlvmModule(data).bitcode(use_order=True))
        raise


def _explain(message: str, data: bytes) -> str:
    cause = message.strip().partition("\n")[0].lstrip(": ").replace("error: ", "")
    is_bitcode = data.startswith(_BITCODE_MAGIC)
    producer = _PRODUCER.search(message.encode() if is_bitcode else data)
    major = int(producer[1] or producer[2]) if producer else installation.MAJOR
    if major > installation.MAJOR:
        return f"it is from LLVM {major}, which is newer than LLVM {installation.MAJOR}: give its source instead"
    if is_bitcode:
        return f"the bitcode is truncated or corrupt ({cause}); write it again"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "it is UTF-16 text; save it as UTF-8"
    return (
        f"it is not valid LLVM {installation.MAJOR} IR ({cause}); correct it or, "
        "if it is from another LLVM, give its source, or bitcode from an older one"
    )


def read(source: Source) -> Llvm22Module:
    """Raises InputError with the cause and the fix."""
    data = ir_of(source, _compile)
    try:
        module = _parse(data)
        if module.triple and not module.has_data_layout and not data.startswith(_BITCODE_MAGIC):
            # Stock opt takes the target's layout before it parses, since that decides the default alignments.
            module = _parse(f'target datalayout = "{targets.data_layout(module.triple)}" '.encode() + data)
        module.verify()
    except InvalidModuleError as error:
        raise InputError(_explain(str(error), data)) from None
    if module.triple:
        targets.machine(targets.Target(module.triple))
    if not module.instructions and not source.may_be_empty:
        raise InputError("the module is empty; give one that defines a function (clang drops unused static ones)")
    if module.instructions and not any(module.optimisable_functions()):
        raise InputError(
            "every function is marked optnone, so no pass may touch it; "
            "compile it without -O0, or add -Xclang -disable-O0-optnone"
        )
    return module
