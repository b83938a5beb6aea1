"""What a module does in the same way on every LLVM, since it needs only the C API."""

import ctypes
from types import ModuleType

from passlab.compilers.actions import ActionTable
from passlab.compilers.function_sample import Sampler
from passlab.compilers.modules import InvalidModuleError, Module
from passlab.compilers.symbols import PRUNING_PASSES

_RETURN_STATUS = 2  # LLVMVerifierFailureAction


class CApiModule(Module):
    llvm: ModuleType
    """The bindings of the LLVM that holds the module."""
    actions: ActionTable
    address: int

    def verify(self) -> None:
        message = ctypes.c_void_p()
        broken = self.llvm.verify(self.address, _RETURN_STATUS, message)
        text = self.llvm.take_message(message.value)
        if broken:
            raise InvalidModuleError(text)

    def text(self) -> str:
        text: str = self.llvm.take_message(self.llvm.module_text(self.address))
        return text

    def cut_to_sample(self, instructions: int) -> bool:
        Sampler(self.llvm.LIBRARY, self.address).mark(instructions)
        for action in self.actions.numbers_of(PRUNING_PASSES):
            self.run(action)
        return True

    def observe(self, name: str) -> object:
        from passlab.compilers.ir_walk import graph_of

        return graph_of(self.llvm.LIBRARY, self.address)
