"""Cuts single functions out of a module that is parsed only once."""

import ctypes
from collections.abc import Iterator

from passlab.compilers.llvm10 import library as llvm
from passlab.compilers.llvm10.module import LlvmModule
from passlab.compilers.passes import PASSES

# LLVMLinkage
_EXTERNAL, _AVAILABLE_EXTERNALLY, _LINK_ONCE_ODR, _APPENDING, _INTERNAL, _PRIVATE = 0, 1, 3, 7, 8, 9
_DROPPED_IF_UNUSED = (_LINK_ONCE_ODR, _INTERNAL, _PRIVATE)
# The first turns what is available externally into declarations, and the second removes what is unused.
_PRUNE = [PASSES.index(flag) for flag in ("-elim-avail-extern", "-globaldce")]


def _definitions(module: int, kind: str) -> Iterator[int]:
    """The caller may delete the value that it was just given."""
    first, following = llvm.FIRST_AND_NEXT[kind]
    value = first(module)
    while value:
        current, value = value, following(value)
        if not llvm.is_declaration(current):
            yield current


def _name(value: int) -> str:
    size = ctypes.c_size_t()
    return ctypes.string_at(llvm.value_name(value, size), size.value).decode()


def _relink(value: int, linkage: int) -> None:
    llvm.set_comdat(value, None)  # which a declaration cannot have, and which would keep its other members alive
    llvm.set_linkage(value, linkage)


def _isolate(module: int, root: int, callees: bool) -> None:
    """Sets linkages so that pruning leaves only `root` and what it needs."""
    for alias in _definitions(module, "GlobalAlias"):
        llvm.replace_uses(alias, llvm.aliasee(alias))  # an alias of a declaration is invalid
        llvm.set_linkage(alias, _INTERNAL)
    for function in _definitions(module, "Function"):
        if not (callees and llvm.linkage(function) in _DROPPED_IF_UNUSED):
            _relink(function, _AVAILABLE_EXTERNALLY)
    for variable in _definitions(module, "Global"):
        if llvm.linkage(variable) == _APPENDING:  # such as the list of static constructors
            llvm.delete_global(variable)
        elif not llvm.is_constant(variable):
            # Left internal without the functions that write it, it would be folded to its first value.
            _relink(variable, _AVAILABLE_EXTERNALLY)
        elif llvm.linkage(variable) not in (*_DROPPED_IF_UNUSED, _AVAILABLE_EXTERNALLY):
            _relink(variable, _INTERNAL)
    _relink(root, _EXTERNAL)


class DivisibleModule(LlvmModule):
    def function_sizes(self) -> dict[str, int]:
        """The instruction count of each function that the module would emit."""
        functions = _definitions(self._module, "Function")
        return {_name(f): llvm.instruction_count(f) for f in functions if llvm.linkage(f) != _AVAILABLE_EXTERNALLY}

    def extract(self, symbol: str, callees: bool) -> "DivisibleModule":
        """One function, made external, with its constants and perhaps its static and inline `callees`."""
        whole, self._module = self._module, llvm.module_clone(self._module)
        try:
            _isolate(self._module, llvm.named_function(self._module, symbol.encode()), callees)
            for action in _PRUNE:
                self.run(action)
            return DivisibleModule(self.bitcode())
        finally:
            llvm.module_dispose(self._module)
            self._module = whole
