"""A network of comparators: its proof, its IR and its test cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, permutations, product

import numpy as np
from numpy.typing import NDArray

Arrays = NDArray[np.int32]
"""A row for each array to sort."""
Swap = tuple[int, int]
"""A comparator, which puts the smaller of two values at the first place and the larger at the second."""


def swaps(inputs: int) -> list[Swap]:
    return list(combinations(range(inputs), 2))


def apply(swap: Swap, rows: Arrays) -> None:
    first, second = rows[:, swap[0]], rows[:, swap[1]]
    first[:], second[:] = np.minimum(first, second), np.maximum(first, second)


def all_permutations(inputs: int) -> Arrays:
    """Every order of 1 to `inputs`. Those with the fewest pairs out of order come first, and the sorted one last."""
    rows = np.array(list(permutations(range(1, inputs + 1))), np.int32)[::-1]
    inversions = np.sum([rows[:, first] > rows[:, second] for first, second in swaps(inputs)], axis=0)
    return np.roll(rows[np.argsort(inversions, kind="stable")], -1, axis=0)


def all_arrays(values: Sequence[int], inputs: int) -> Arrays:
    return np.array(list(product(values, repeat=inputs)), np.int32)


def wanted_places(inputs: int, median: bool) -> range:
    """The places that must end with their sorted value. The median of an even number of values is the lower one."""
    middle = (inputs - 1) // 2
    return range(middle, middle + 1) if median else range(inputs)


@dataclass(frozen=True)
class Network:
    inputs: int
    swaps: tuple[Swap, ...]
    median: bool = False
    """Whether it only has to find the median, and not to sort."""

    @property
    def places(self) -> range:
        return wanted_places(self.inputs, self.median)

    def is_correct(self) -> bool:
        """By the 0-1 principle, a network that is right on every array of zeros and ones is right on every array."""
        rows = np.asfortranarray(all_arrays((0, 1), self.inputs))
        expected = np.sort(rows)
        for swap in self.swaps:
            apply(swap, rows)
        return bool((rows == expected)[:, self.places].all())

    def to_ir(self) -> str:
        """`void @sort(i32*)`, or `i32 @median(i32*)`, which leaves its array as it is."""
        lines = []
        for place in range(self.inputs):
            lines.append(f"%at{place} = getelementptr inbounds i32, i32* %values, i64 {place}")
            lines.append(f"%in{place} = load i32, i32* %at{place}, align 4")
        values = [f"%in{place}" for place in range(self.inputs)]
        for number, (first, second) in enumerate(self.swaps):
            left, right = values[first], values[second]
            still_used = set(self.places).union(*self.swaps[number + 1 :])
            lines.append(f"%swap{number} = icmp sgt i32 {left}, {right}")
            if first in still_used:
                lines.append(f"%low{number} = select i1 %swap{number}, i32 {right}, i32 {left}")
            if second in still_used:
                lines.append(f"%high{number} = select i1 %swap{number}, i32 {left}, i32 {right}")
            values[first] = f"%low{number}"
            values[second] = f"%high{number}"
        if self.median:
            header = "define i32 @median(i32* %values)"
            lines.append(f"ret i32 {values[self.places[0]]}")
        else:
            header = "define void @sort(i32* %values)"
            lines += [f"store i32 {value}, i32* %at{place}, align 4" for place, value in enumerate(values)]
            lines.append("ret void")
        return header + " {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
