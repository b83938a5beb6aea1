"""Draws test inputs that are likely to tell two integer functions apart."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from passlab.synthesis.functions import Inputs
from passlab.synthesis.operations import all_ones, sign_bit

_BYTES = np.array([0, 0, 1, 0x7F, 0x80, 0xFF, 0xFF], np.uint8)


def _draw_values(width: int, count: int, constants: Sequence[int], random: np.random.Generator) -> NDArray[np.uint64]:
    def bits() -> NDArray[np.uint64]:
        return random.integers(0, all_ones(width), count, np.uint64, endpoint=True)

    def places() -> NDArray[np.uint64]:
        return random.integers(0, width, count, np.uint64)

    def near(centres: NDArray[np.uint64]) -> NDArray[np.uint64]:
        return centres + random.choice([-1, 0, 0, 1], count).astype(np.uint64)

    special_bytes = random.choice(_BYTES, (count, 8))
    mixed_bytes = np.where(
        random.random((count, 8)) < 0.3, special_bytes, random.integers(0, 256, (count, 8), np.uint8)
    )
    kinds = [
        bits(),
        bits(),
        bits() >> places(),
        bits() << places(),
        ~(bits() >> places()),
        ~(bits() << places()),
        (bits() & bits() & bits()) >> places(),
        near(np.uint64(1) << places()),
        (1 << places()) | (1 << places()),
        (all_ones(width) >> places()) << places(),
        places(),
        mixed_bytes.view(np.uint64)[:, 0],
        near(random.choice(np.array([0, sign_bit(width)], np.uint64), count)),
        near(random.choice(np.array([value & all_ones(width) for value in (0, *constants)], np.uint64), count)),
    ]
    values: NDArray[np.uint64] = np.stack(kinds)[random.integers(len(kinds), size=count), np.arange(count)]
    return values


def draw_inputs(parameters: Sequence[int], count: int, constants: Sequence[int], random: np.random.Generator) -> Inputs:
    """Random bits, edge values, values near the `constants`, and arguments that equal or resemble one another."""
    inputs = np.zeros((count, len(parameters)), np.uint64)
    for column, width in enumerate(parameters):
        values = _draw_values(width, count, constants, random)
        if column:
            other = inputs[np.arange(count), random.integers(column, size=count)]
            kind = random.integers(16, size=count)
            small = values >> random.integers(0, width, count, np.uint64)
            relatives = [other, other + 1, other - 1, -other, ~other, other ^ small]
            values = np.select([kind == index for index in range(len(relatives))], relatives, values)
        inputs[:, column] = values & all_ones(width)
    return inputs
