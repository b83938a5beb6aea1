"""Compiles a module to machine code in this process."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from passlab.compilers.llvm10 import library as llvm
from passlab.compilers.llvm10.module import LlvmModule
from passlab.compilers.modules import InvalidModuleError


class RunnableModule(LlvmModule):
    @contextmanager
    def compiled(self, symbol: str, level: int) -> Iterator[int]:
        """The address of a function's machine code, generated at optimisation level 0 to 3."""
        llvm.prepare_jit()
        engine, message = ctypes.c_void_p(), ctypes.c_void_p()
        if llvm.engine_create(engine, llvm.module_clone(self.address), level, message):  # which owns the clone
            raise InvalidModuleError(llvm.take_message(message.value))
        try:
            yield llvm.engine_function(engine, symbol.encode())
        finally:
            llvm.engine_dispose(engine)
