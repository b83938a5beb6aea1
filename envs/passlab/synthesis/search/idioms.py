"""Standard pieces of code that are too long to find an instruction at a time, for the search to build on.

They are the expansions of LLVM's bit intrinsics, its rotations, and the prefix scans that the expansions use.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, permutations

from passlab.synthesis.functions import Builder, Function
from passlab.synthesis.intrinsics import BIT_INTRINSICS, EXPANSIONS, prefix_scan

_OF_ONE_VALUE: tuple[Callable[[Builder, int], int], ...] = (
    *BIT_INTRINSICS.values(),
    partial(prefix_scan, "or", "lshr"),
    partial(prefix_scan, "xor", "lshr"),
    partial(prefix_scan, "xor", "shl"),
)


def _simple_values(builder: Builder, arguments: list[int]) -> Iterator[int]:
    """The arguments, and then some values that are one instruction away from them."""
    yield from arguments
    for argument in arguments:
        yield builder.with_constant("add", argument, -1)
        yield builder.with_constant("xor", argument, -1)
    for left, right in combinations(arguments, 2):
        if builder.width(left) == builder.width(right):
            yield from (builder.apply(operation, left, right) for operation in ("xor", "and", "or"))


def idioms(parameters: tuple[int, ...]) -> list[Function]:
    """Each idiom on each simple value of the arguments, shortest first."""
    builder = Builder(parameters)
    arguments = [argument for argument in builder.arguments if builder.width(argument) > 1]
    results = [expand(builder, value) for value in _simple_values(builder, arguments) for expand in _OF_ONE_VALUE]
    for value, amount in permutations(arguments, 2):
        width = builder.width(value)
        resized = builder.apply("zext" if builder.width(amount) < width else "trunc", amount, width=width)
        results += [EXPANSIONS[name](builder, value, value, resized) for name in ("fshl", "fshr")]
    return sorted(map(builder.function, dict.fromkeys(results)), key=lambda function: len(function.instructions))
