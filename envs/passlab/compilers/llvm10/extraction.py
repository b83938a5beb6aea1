"""Cuts single functions out of a module that is parsed only once."""

from passlab.compilers.llvm10 import library as llvm
from passlab.compilers.llvm10.module import LlvmModule
from passlab.compilers.symbols import DROPPED_IF_UNUSED, PRUNING_PASSES, Linkage, Symbols


def _isolate(module: int, root: int, callees: bool) -> None:
    """Sets linkages so that pruning leaves only `root` and what it needs."""
    symbols = Symbols(llvm.LIBRARY, module)
    symbols.resolve_aliases()
    for function in symbols.definitions("Function"):
        if not (callees and symbols.linkage(function) in DROPPED_IF_UNUSED):
            symbols.relink(function, Linkage.AVAILABLE_EXTERNALLY)
    symbols.release_variables()
    symbols.relink(root, Linkage.EXTERNAL)


class DivisibleModule(LlvmModule):
    def function_sizes(self) -> dict[str, int]:
        """The instruction count of each function that the module would emit."""
        symbols = Symbols(llvm.LIBRARY, self.address)
        return {
            llvm.name_of(function): size
            for function, size in symbols.function_sizes().items()
            if symbols.linkage(function) != Linkage.AVAILABLE_EXTERNALLY
        }

    def extract(self, symbol: str, callees: bool) -> DivisibleModule:
        """One function, made external, with its constants and perhaps its static and inline `callees`."""
        whole = self.address
        self.address = llvm.module_clone(self.address)
        try:
            _isolate(self.address, llvm.named_function(self.address, symbol.encode()), callees)
            for action in self.actions.numbers_of(PRUNING_PASSES):
                self.run(action)
            return DivisibleModule(self.bitcode())
        finally:
            llvm.module_dispose(self.address)
            self.address = whole
