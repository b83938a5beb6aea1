"""The job that verifies, compiles and runs a function that an agent wrote token by token."""

import ctypes
import functools
import re
from typing import NamedTuple

from passlab.compilers.forks import call_apart
from passlab.compilers.modules import InvalidModuleError, PassError

_FUNCTION_SECONDS = 0.02
_MAY_LOOP_OR_TRAP = re.compile(r"\b(br|[su]div|[su]rem)\b")
_PROBES = ((3, 5), (-7, 2), (12, -9), (1, 1), (1000, 17), (-123456, -4321), (77777, 30), (6, 987654))


class Tried(NamedTuple):
    """What came of verifying and running a function."""

    valid: bool
    outputs: tuple[int, ...] = ()
    """What it returned for each of a few pairs of arguments, unless it crashed or looped."""
    error: str = ""

    @property
    def computes(self) -> bool:
        """Whether its result depends on its arguments, without just being one of them."""
        return len(set(self.outputs)) > 1 and self.outputs not in zip(*_PROBES, strict=True)


@functools.lru_cache(10_000)
def try_function(text: str) -> Tried:
    """Verifies and runs IR that should define `i32 @f(i32, i32)`. Code that may loop or trap runs in a fork."""
    from passlab.compilers.llvm10.jit import RunnableModule

    try:
        module = RunnableModule(text.encode())
        module.verify()
    except InvalidModuleError as error:
        return Tried(False, error=str(error).splitlines()[0].lstrip(": "))
    with module.compiled("f", level=0) as address:
        function = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int32, ctypes.c_int32)(address)

        def probe() -> tuple[int, ...]:
            return tuple(function(*arguments) for arguments in _PROBES)

        try:
            return Tried(True, call_apart(probe, _FUNCTION_SECONDS) if _MAY_LOOP_OR_TRAP.search(text) else probe())
        except PassError as error:
            return Tried(True, error=str(error))
