"""Picks a sample of a large module's functions, on which passes act much as they do on the whole.

It needs only LLVM's C API, so it serves every version.
"""

import ctypes
import random
from collections.abc import Iterator
from ctypes import c_int, c_uint, c_void_p

from passlab.compilers.bindings import binder, members_of

# LLVMLinkage
_EXTERNAL = 0
_AVAILABLE_EXTERNALLY = 1
_APPENDING = 7
_INTERNAL = 8
_LARGEST_CALLEE = 400
"""A function of more instructions is seldom inlined, so its callers can do without its body."""


class Sampler:
    def __init__(self, library: ctypes.CDLL, module: int) -> None:
        self._library = library
        self._bind = binder(library)
        self._module = module
        count = self._bind("_ZNK4llvm8Function19getInstructionCountEv", c_uint, c_void_p)
        self._sizes = {function: count(function) for function in self._definitions("Function")}

    def _get(self, name: str, value: int) -> int:
        """Calls a function of the C API that takes one object and gives another, or 0."""
        return self._bind(f"LLVM{name}", c_void_p, c_void_p)(value) or 0

    def _number(self, name: str, value: int) -> int:
        number: int = self._bind(f"LLVM{name}", c_int, c_void_p)(value)
        return number

    def _definitions(self, kind: str) -> list[int]:
        symbols = members_of(self._library, kind, self._module)
        return [symbol for symbol in symbols if not self._number("IsDeclaration", symbol)]

    def _relink(self, symbol: int, linkage: int) -> None:
        self._bind("LLVMSetLinkage", None, c_void_p, c_int)(symbol, linkage)

    def _small_callees(self, function: int) -> Iterator[int]:
        for block in members_of(self._library, "BasicBlock", function):
            for instruction in members_of(self._library, "Instruction", block):
                if self._get("IsACallInst", instruction) or self._get("IsAInvokeInst", instruction):
                    callee = self._get("GetCalledValue", instruction)
                    if 0 < self._sizes.get(callee, 0) <= _LARGEST_CALLEE:
                        yield callee

    def _choose(self, instructions: int) -> set[int]:
        """Random functions, each with the small functions that it calls, until there are enough instructions."""
        waiting = [function for function, size in self._sizes.items() if size <= instructions]
        random.Random(0).shuffle(waiting)
        chosen: set[int] = set()
        while waiting and instructions > 0:
            function = waiting.pop()
            if function not in chosen:
                chosen.add(function)
                instructions -= self._sizes[function]
                waiting += self._small_callees(function)
        return chosen

    def _is_used_outside(self, function: int, chosen: set[int]) -> bool:
        use = self._get("GetFirstUse", function)
        while use:
            user = self._get("IsAInstruction", self._get("GetUser", use))
            if not user or self._get("GetBasicBlockParent", self._get("GetInstructionParent", user)) not in chosen:
                return True
            use = self._get("GetNextUse", use)
        return False

    def mark(self, instructions: int) -> None:
        """Sets linkages so that the passes `elim-avail-extern` and `globaldce` leave only the sample."""
        for alias in self._definitions("GlobalAlias"):  # An alias of a declaration would be invalid.
            self._bind("LLVMReplaceAllUsesWith", None, c_void_p, c_void_p)(alias, self._get("AliasGetAliasee", alias))
            self._relink(alias, _INTERNAL)
        variables = self._definitions("Global")
        for symbol in [*self._sizes, *variables]:
            self._bind("LLVMSetComdat", None, c_void_p, c_void_p)(symbol, None)
        chosen = self._choose(instructions)
        for function in self._sizes:
            if function not in chosen:
                self._relink(function, _AVAILABLE_EXTERNALLY)
            elif self._is_used_outside(function, chosen):  # Inlining it must not seem to make it dead.
                self._relink(function, _EXTERNAL)
        for variable in variables:
            if self._number("GetLinkage", variable) == _APPENDING:  # such as the list of static constructors
                self._bind("LLVMDeleteGlobal", None, c_void_p)(variable)
            elif self._number("IsGlobalConstant", variable):
                self._relink(variable, _INTERNAL)
            else:  # Without the functions that write it, an internal variable would be folded to its first value.
                self._relink(variable, _AVAILABLE_EXTERNALLY)
