"""Numba's decorator, as the code that walks LLVM's objects uses it. Such code allocates nothing."""

from collections.abc import Callable
from typing import Any, cast

from numba import njit


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles a function on first use, and caches the code on disk."""
    return cast(Function, njit(cache=True, _nrt=False, error_model="numpy")(function))


def inlined_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles a function into the kernels that call it. It may be a closure, which Numba could not cache."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, njit(_nrt=False, error_model="numpy", **options)(function))
