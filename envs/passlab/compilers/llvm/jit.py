"""Compiles a module to machine code in this process, and calls it where a crash or a hang does no harm."""

import ctypes
import os
import pickle
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from passlab.compilers.llvm import library as llvm
from passlab.compilers.llvm.module import LlvmModule
from passlab.compilers.modules import InvalidModuleError, PassError

T = TypeVar("T")


class RunnableModule(LlvmModule):
    @contextmanager
    def compiled(self, symbol: str, level: int) -> Iterator[int]:
        """The address of a function's machine code, generated at optimisation level 0 to 3."""
        llvm.prepare_jit()
        engine, message = ctypes.c_void_p(), ctypes.c_void_p()
        if llvm.engine_create(engine, llvm.module_clone(self._module), level, message):  # which owns the clone
            raise InvalidModuleError(llvm.take_message(message.value))
        try:
            yield llvm.engine_function(engine, symbol.encode())
        finally:
            llvm.engine_dispose(engine)


def call_apart(function: Callable[[], T], cpu_seconds: float) -> T:
    """Calls a function in a fork, which is much cheaper to lose than the sandbox. Raises PassError if it is lost."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds)
            with os.fdopen(writing, "wb") as pipe:
                pickle.dump(function(), pipe)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        reply = pipe.read()
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise PassError("it did not finish" if status == -signal.SIGVTALRM else f"it crashed ({status})")
    value: T = pickle.loads(reply)
    return value
