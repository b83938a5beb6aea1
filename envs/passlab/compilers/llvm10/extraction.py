"""Cuts single functions out of a module that is parsed only once."""

from collections.abc import Iterator

from passlab.compilers.llvm10 import library as llvm
from passlab.compilers.llvm10.module import LlvmModule
from passlab.compilers.passes import PASSES

_DROPPED_IF_UNUSED = (llvm.LINK_ONCE_ODR, llvm.INTERNAL, llvm.PRIVATE)
# The first turns what is available externally into declarations, and the second removes what is unused.
_PRUNE = [PASSES.index(flag) for flag in ("-elim-avail-extern", "-globaldce")]


def _definitions(module: int, kind: str) -> Iterator[int]:
    """The caller may delete the value that it was just given."""
    return (value for value in llvm.members(kind, module) if not llvm.is_declaration(value))


def _relink(value: int, linkage: int) -> None:
    llvm.set_comdat(value, None)  # which a declaration cannot have, and which would keep its other members alive
    llvm.set_linkage(value, linkage)


def _isolate(module: int, root: int, callees: bool) -> None:
    """Sets linkages so that pruning leaves only `root` and what it needs."""
    for alias in _definitions(module, "GlobalAlias"):
        llvm.replace_uses(alias, llvm.aliasee(alias))  # an alias of a declaration is invalid
        llvm.set_linkage(alias, llvm.INTERNAL)
    for function in _definitions(module, "Function"):
        if not (callees and llvm.linkage(function) in _DROPPED_IF_UNUSED):
            _relink(function, llvm.AVAILABLE_EXTERNALLY)
    for variable in _definitions(module, "Global"):
        if llvm.linkage(variable) == llvm.APPENDING:  # such as the list of static constructors
            llvm.delete_global(variable)
        elif not llvm.is_constant(variable):
            # Left internal without the functions that write it, it would be folded to its first value.
            _relink(variable, llvm.AVAILABLE_EXTERNALLY)
        elif llvm.linkage(variable) not in (*_DROPPED_IF_UNUSED, llvm.AVAILABLE_EXTERNALLY):
            _relink(variable, llvm.INTERNAL)
    _relink(root, llvm.EXTERNAL)


class DivisibleModule(LlvmModule):
    def function_sizes(self) -> dict[str, int]:
        """The instruction count of each function that the module would emit."""
        functions = _definitions(self.address, "Function")
        return {
            llvm.name_of(f): llvm.instruction_count(f)
            for f in functions
            if llvm.linkage(f) != llvm.AVAILABLE_EXTERNALLY
        }

    def extract(self, symbol: str, callees: bool) -> "DivisibleModule":
        """One function, made external, with its constants and perhaps its static and inline `callees`."""
        whole = self.address
        self.address = llvm.module_clone(self.address)
        try:
            _isolate(self.address, llvm.named_function(self.address, symbol.encode()), callees)
            for action in _PRUNE:
                self.run(action)
            return DivisibleModule(self.bitcode())
        finally:
            llvm.module_dispose(self.address)
            self.address = whole
