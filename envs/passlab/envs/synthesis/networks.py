"""Sorting networks: their IR, their test cases and their proof."""

from collections.abc import Sequence
from itertools import combinations, permutations, product

import numpy as np

from passlab.envs.synthesis.execution import SORT_ALL, Cases

Swap = tuple[int, int]
"""Puts the smaller of two values at the first place, and the larger at the second."""


def swaps(inputs: int) -> list[Swap]:
    return list(combinations(range(inputs), 2))


def apply(swap: Swap, rows: Cases) -> None:
    first, second = rows[:, swap[0]], rows[:, swap[1]]
    first[:], second[:] = np.minimum(first, second), np.maximum(first, second)


def all_permutations(inputs: int) -> Cases:
    """Those with the fewest pairs out of order come first, and the sorted one last."""
    rows = np.array(list(permutations(range(1, inputs + 1))), np.int32)[::-1]
    inversions = np.sum([rows[:, first] > rows[:, second] for first, second in swaps(inputs)], axis=0)
    return np.roll(rows[np.argsort(inversions, kind="stable")], -1, axis=0)


def all_arrays(values: Sequence[int], inputs: int) -> Cases:
    return np.array(list(product(values, repeat=inputs)), np.int32)


def sorts_everything(network: Sequence[Swap], inputs: int) -> bool:
    """By the 0-1 principle, a network that sorts every array of zeros and ones sorts every array."""
    rows = all_arrays((0, 1), inputs)
    for swap in network:
        apply(swap, rows)
    return bool((np.diff(rows) >= 0).all())


def to_ir(network: Sequence[Swap], inputs: int) -> str:
    """`void @sort(i32*)`, with no branches."""
    lines, values = [], [f"%in{place}" for place in range(inputs)]
    for place in range(inputs):
        lines.append(f"%at{place} = getelementptr inbounds i32, i32* %values, i64 {place}")
        lines.append(f"%in{place} = load i32, i32* %at{place}, align 4")
    for number, (first, second) in enumerate(network):
        a, b = values[first], values[second]
        lines.append(f"%swap{number} = icmp sgt i32 {a}, {b}")
        lines.append(f"%low{number} = select i1 %swap{number}, i32 {b}, i32 {a}")
        lines.append(f"%high{number} = select i1 %swap{number}, i32 {a}, i32 {b}")
        values[first], values[second] = f"%low{number}", f"%high{number}"
    lines += [f"store i32 {value}, i32* %at{place}, align 4" for place, value in enumerate(values)]
    return "define void @sort(i32* %values) {\n" + "".join(f"  {line}\n" for line in [*lines, "ret void"]) + "}\n"


def runnable(network: Sequence[Swap], inputs: int) -> bytes:
    """A module for `generated.try_sort`."""
    return (to_ir(network, inputs) + SORT_ALL).encode()
