"""Changes the linkages of a module's symbols, so that `PRUNING_PASSES` cut the module down to a part of itself.

It needs only LLVM's C API, so it serves every version.
"""

import ctypes
from ctypes import c_int, c_uint, c_void_p
from enum import IntEnum

from passlab.compilers.bindings import binder, members_of

PRUNING_PASSES = ("elim-avail-extern", "globaldce")
"""The first turns what is available externally into declarations, and the second removes what is unused."""


class Linkage(IntEnum):
    """Some values of LLVMLinkage."""

    EXTERNAL = 0
    AVAILABLE_EXTERNALLY = 1
    LINK_ONCE_ODR = 3
    APPENDING = 7
    INTERNAL = 8
    PRIVATE = 9


DROPPED_IF_UNUSED = (Linkage.LINK_ONCE_ODR, Linkage.INTERNAL, Linkage.PRIVATE)


class Symbols:
    """The functions, variables and aliases of one module, each known by its address."""

    def __init__(self, library: ctypes.CDLL, module: int) -> None:
        self._library = library
        self._bind = binder(library)
        self._module = module

    def related(self, name: str, value: int) -> int:
        """Calls a function of the C API that takes one object and gives another, or 0."""
        return self._bind(f"LLVM{name}", c_void_p, c_void_p)(value) or 0

    def _number(self, name: str, value: int) -> int:
        number: int = self._bind(f"LLVM{name}", c_int, c_void_p)(value)
        return number

    def definitions(self, kind: str) -> list[int]:
        """The module's `Function`s, `Global`s or `GlobalAlias`es that are not mere declarations."""
        symbols = members_of(self._library, kind, self._module)
        return [symbol for symbol in symbols if not self._number("IsDeclaration", symbol)]

    def function_sizes(self) -> dict[int, int]:
        """The instruction count of each function that the module defines."""
        count = self._bind("_ZNK4llvm8Function19getInstructionCountEv", c_uint, c_void_p)
        return {function: count(function) for function in self.definitions("Function")}

    def linkage(self, symbol: int) -> int:
        return self._number("GetLinkage", symbol)

    def _set_linkage(self, symbol: int, linkage: int) -> None:
        self._bind("LLVMSetLinkage", None, c_void_p, c_int)(symbol, linkage)

    def leave_comdat(self, symbol: int) -> None:
        """A declaration cannot have a comdat, and a comdat would keep its other members alive."""
        self._bind("LLVMSetComdat", None, c_void_p, c_void_p)(symbol, None)

    def relink(self, symbol: int, linkage: Linkage) -> None:
        """Sets the linkage of a function or a variable."""
        self.leave_comdat(symbol)
        self._set_linkage(symbol, linkage)

    def resolve_aliases(self) -> None:
        """Makes every alias unused and removable, since an alias of a declaration would be invalid."""
        replace_uses = self._bind("LLVMReplaceAllUsesWith", None, c_void_p, c_void_p)
        for alias in self.definitions("GlobalAlias"):
            replace_uses(alias, self.related("AliasGetAliasee", alias))
            self._set_linkage(alias, Linkage.INTERNAL)

    def release_variables(self) -> None:
        """After pruning, only the constants that are used will still be defined."""
        for variable in self.definitions("Global"):
            linkage = self.linkage(variable)
            if linkage == Linkage.APPENDING:  # such as the list of static constructors
                self._bind("LLVMDeleteGlobal", None, c_void_p)(variable)
            elif not self._number("IsGlobalConstant", variable):
                # Left internal without the functions that write it, it would be folded to its first value.
                self.relink(variable, Linkage.AVAILABLE_EXTERNALLY)
            elif linkage not in (*DROPPED_IF_UNUSED, Linkage.AVAILABLE_EXTERNALLY):
                self.relink(variable, Linkage.INTERNAL)
