"""Calls the functions of a shared library."""

import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any


@functools.cache
def binder(library: ctypes.CDLL) -> Callable[..., Any]:
    """A function that takes a symbol, its result's type and its arguments' types, and gives a callable."""

    @functools.cache
    def bind(symbol: str, result: Any, *arguments: Any) -> Any:
        function = library[symbol]
        function.restype = result
        function.argtypes = arguments
        return function

    return bind


def members_of(library: ctypes.CDLL, kind: str, owner: int) -> Iterator[int]:
    """An LLVM module's `Function`s or `Global`s, a function's `BasicBlock`s, and so on. The caller may delete each."""
    bind = binder(library)
    following = bind(f"LLVMGetNext{kind}", ctypes.c_void_p, ctypes.c_void_p)
    upcoming = bind(f"LLVMGetFirst{kind}", ctypes.c_void_p, ctypes.c_void_p)(owner)
    while member := upcoming:
        upcoming = following(member)
        yield member
