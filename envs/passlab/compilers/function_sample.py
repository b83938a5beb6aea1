"""Picks a sample of a large module's functions, on which passes act much as they do on the whole."""

import ctypes
import random
from collections.abc import Iterator

from passlab.compilers.bindings import members_of
from passlab.compilers.symbols import Linkage, Symbols

_LARGEST_CALLEE = 400
"""A function of more instructions is seldom inlined, so its callers can do without its body."""


class Sampler:
    def __init__(self, library: ctypes.CDLL, module: int) -> None:
        self._library = library
        self._symbols = Symbols(library, module)
        self._sizes = self._symbols.function_sizes()

    def _small_callees(self, function: int) -> Iterator[int]:
        related = self._symbols.related
        for block in members_of(self._library, "BasicBlock", function):
            for instruction in members_of(self._library, "Instruction", block):
                if related("IsACallInst", instruction) or related("IsAInvokeInst", instruction):
                    callee = related("GetCalledValue", instruction)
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
        related = self._symbols.related
        use = related("GetFirstUse", function)
        while use:
            user = related("IsAInstruction", related("GetUser", use))
            if not user or related("GetBasicBlockParent", related("GetInstructionParent", user)) not in chosen:
                return True
            use = related("GetNextUse", use)
        return False

    def mark(self, instructions: int) -> None:
        """Sets linkages so that `PRUNING_PASSES` leave only the sample."""
        symbols = self._symbols
        symbols.resolve_aliases()
        chosen = self._choose(instructions)
        for function in self._sizes:
            if function not in chosen:
                symbols.relink(function, Linkage.AVAILABLE_EXTERNALLY)
            elif self._is_used_outside(function, chosen):  # Inlining it must not seem to make it dead.
                symbols.relink(function, Linkage.EXTERNAL)
            else:
                symbols.leave_comdat(function)
        symbols.release_variables()
