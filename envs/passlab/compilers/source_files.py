"""Gets LLVM IR from a user's file, which holds either IR or source to compile."""

import codecs
from collections.abc import Callable
from pathlib import Path

from passlab.compilers.modules import PassError
from passlab.errors import InputError
from passlab.programs.dataset import Source

IR_SUFFIXES = (".ll", ".bc")


def ir_of(source: Source, compile: Callable[[Path, tuple[str, ...]], bytes]) -> bytes:
    """The file's bytes if it is .ll or .bc, and otherwise `compile(path, flags)`.

    An OSError, or a PassError from `compile`, is raised as an InputError.
    """
    path = source.path
    try:
        if path.suffix in IR_SUFFIXES:
            return path.read_bytes().removeprefix(codecs.BOM_UTF8)
        return compile(path, source.flags)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    except PassError as error:
        fix = (
            "add its folder with -I, or to `flags` as -IFOLDER"
            if "file not found" in str(error)
            else "correct the source or its flags"
        )
        raise InputError(f"{str(error).replace(f'{path.parent}/', '')}; {fix}") from None
