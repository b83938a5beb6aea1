"""The decorators for synthesis's Numba kernels."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compiles a function that allocates nothing, so that Numba need not spend its time counting references."""
    return cast(F, numba.njit(cache=True, error_model="numpy", _nrt=False)(function))


def inner_kernel[F: Callable[..., Any]](function: F) -> F:
    """Like `kernel`, for a function that only kernels call, which compiles faster without a wrapper for Python."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(F, numba.njit(error_model="numpy", **options)(function))


def inline_kernel[F: Callable[..., Any]](function: F) -> F:
    """Like `inner_kernel`, and copied into each caller, where constant arguments remove its branches."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False, "forceinline": True}
    return cast(F, numba.njit(error_model="numpy", **options)(function))


@inline_kernel
def count_ones(value: Any) -> Any:
    """LLVM recognises this loop, and uses the processor's own instruction."""
    count = 0
    while value:
        value &= value - np.uint64(1)
        count += 1
    return count


@inline_kernel
def random_bits(state: Any) -> Any:
    """The next 64 bits of Vigna's SplitMix64, whose `state` is an array of one uint64."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (state[0] ^ state[0] >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


@inline_kernel
def random_below(state: Any, limit: Any) -> Any:
    return np.int64((random_bits(state) >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))


def random_state(random: np.random.Generator) -> NDArray[np.uint64]:
    return random.integers(1 << 63, size=1, dtype=np.uint64)
