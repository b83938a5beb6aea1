"""Cuts single functions out of a module that is parsed only once."""

import ctypes
from collections.abc import Iterator
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_void_p

from passlab.compilers.llvm import library as llvm
from passlab.compilers.llvm.library import _function
from passlab.compilers.llvm.module import LlvmModule
from passlab.compilers.passes import PASSES

_P = c_void_p
_FIRST_AND_NEXT = {
    kind: (_function(f"LLVMGetFirst{kind}", _P, _P), _function(f"LLVMGetNext{kind}", _P, _P))
    for kind in ("Function", "Global", "GlobalAlias")
}
_value_name = _function("LLVMGetValueName2", _P, _P, POINTER(c_size_t))
_named_function = _function("LLVMGetNamedFunction", _P, _P, c_char_p)
_is_declaration = _function("LLVMIsDeclaration", c_int, _P)
_is_constant = _function("LLVMIsGlobalConstant", c_int, _P)
_linkage = _function("LLVMGetLinkage", c_int, _P)
_set_linkage = _function("LLVMSetLinkage", None, _P, c_int)
_set_comdat = _function("LLVMSetComdat", None, _P, _P)
_aliasee = _function("LLVMAliasGetAliasee", _P, _P)
_replace_uses = _function("LLVMReplaceAllUsesWith", None, _P, _P)
_delete_global = _function("LLVMDeleteGlobal", None, _P)
_instruction_count = _function("_ZNK4llvm8Function19getInstructionCountEv", c_uint, _P)

# LLVMLinkage
_EXTERNAL, _AVAILABLE_EXTERNALLY, _LINK_ONCE_ODR, _APPENDING, _INTERNAL, _PRIVATE = 0, 1, 3, 7, 8, 9
_DROPPED_IF_UNUSED = (_LINK_ONCE_ODR, _INTERNAL, _PRIVATE)
# The first turns what is available externally into declarations, and the second removes what is unused.
_PRUNE = [PASSES.index(flag) for flag in ("-elim-avail-extern", "-globaldce")]


def _definitions(module: int, kind: str) -> Iterator[int]:
    """The caller may delete the value that it was just given."""
    first, following = _FIRST_AND_NEXT[kind]
    value = first(module)
    while value:
        current, value = value, following(value)
        if not _is_declaration(current):
            yield current


def _name(value: int) -> str:
    size = c_size_t()
    return ctypes.string_at(_value_name(value, size), size.value).decode()


def _relink(value: int, linkage: int) -> None:
    _set_comdat(value, None)  # which a declaration cannot have, and which would keep its other members alive
    _set_linkage(value, linkage)


def _isolate(module: int, root: int, callees: bool) -> None:
    """Sets linkages so that pruning leaves only `root` and what it needs."""
    for alias in _definitions(module, "GlobalAlias"):
        _replace_uses(alias, _aliasee(alias))  # an alias of a declaration is invalid
        _set_linkage(alias, _INTERNAL)
    for function in _definitions(module, "Function"):
        if not (callees and _linkage(function) in _DROPPED_IF_UNUSED):
            _relink(function, _AVAILABLE_EXTERNALLY)
    for variable in _definitions(module, "Global"):
        if _linkage(variable) == _APPENDING:  # such as the list of static constructors
            _delete_global(variable)
        elif not _is_constant(variable):
            # Left internal without the functions that write it, it would be folded to its first value.
            _relink(variable, _AVAILABLE_EXTERNALLY)
        elif _linkage(variable) not in (*_DROPPED_IF_UNUSED, _AVAILABLE_EXTERNALLY):
            _relink(variable, _INTERNAL)
    _relink(root, _EXTERNAL)


class DivisibleModule(LlvmModule):
    def function_sizes(self) -> dict[str, int]:
        """The instruction count of each function that the module would emit."""
        functions = _definitions(self._module, "Function")
        return {_name(f): _instruction_count(f) for f in functions if _linkage(f) != _AVAILABLE_EXTERNALLY}

    def extract(self, symbol: str, callees: bool) -> "DivisibleModule":
        """One function, made external, with its constants and perhaps its static and inline `callees`."""
        whole, self._module = self._module, llvm.module_clone(self._module)
        try:
            _isolate(self._module, _named_function(self._module, symbol.encode()), callees)
            for action in _PRUNE:
                self.run(action)
            return DivisibleModule(self.bitcode())
        finally:
            llvm.module_dispose(self._module)
            self._module = whole
