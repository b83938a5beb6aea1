"""Calls the functions of a shared library."""

import ctypes
import functools
from collections.abc import Callable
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
