"""The operations and constants that one enumeration may use.

A small vocabulary reaches longer programs, so each attempt draws its own, and between them they cover everything.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from passlab.synthesis.functions import Function
from passlab.synthesis.intrinsics import repeated
from passlab.synthesis.operations import COMPARISONS, SHIFTS, all_ones, sign_bit

Constant = tuple[int, int]
"""A value and its width."""
OPERATION_CHANCES = {
    **dict.fromkeys(("add", "sub", "and", "or", "xor"), 0.7),
    **dict.fromkeys(("lshr", "shl"), 0.4),
    **dict.fromkeys(("ashr", "select"), 0.25),
    **dict.fromkeys(("mul", "eq", "ult", "slt"), 0.2),
    **dict.fromkeys(("ne", "ule", "sle", "udiv"), 0.08),
    **dict.fromkeys(("urem", "sdiv", "srem"), 0.03),
}
"""How likely each operation is to be in a vocabulary."""
_PLAIN_OPERATIONS = ("add", "sub", "and", "or", "xor", "lshr", "shl", "ashr", "eq", "ult", "slt", "select")


class Vocabulary(NamedTuple):
    operations: Sequence[str]
    constants: Sequence[Constant]
    amounts: Sequence[Constant]
    """The constants to shift by."""
    widths: Sequence[int]
    """The widths to cast to."""


def _draw(weights: Mapping[int, float], most: int, random: np.random.Generator) -> list[int]:
    """From none to `most` distinct values, each as likely as its weight."""
    count = random.integers(most + 1)
    values = list(weights)
    keys = random.exponential(size=len(values)) / np.array(list(weights.values()))
    return [values[index] for index in np.argsort(keys)[:count]]


def _constant_weights(width: int, hints: Sequence[int]) -> dict[int, float]:
    """Constants that are often useful, the hinted ones, and those that differ from a hint in a simple way."""
    weights: dict[int, float] = defaultdict(float)
    weights.update({1: 4.0, all_ones(width): 3.0, 0: 2.0, sign_bit(width): 0.4, sign_bit(width) - 1: 0.3, 2: 0.2})
    weights[width] += 0.6
    weights[width - 1] += 0.6
    for period in (2, 4, 8):
        for pattern in (1, sign_bit(period), all_ones(period - 1), all_ones(period // 2)):
            weights[repeated(pattern, period, width)] += 0.1
    for hint in hints:
        weights[hint & all_ones(width)] += 6 / len(hints)
        for relative in (hint - 1, hint + 1, ~hint, -hint):
            weights[relative & all_ones(width)] += 0.5 / len(hints)
    return weights


def _amount_weights(width: int, hints: Sequence[int]) -> dict[int, float]:
    weights = dict.fromkeys(range(1, width), 1 / width)
    weights[1] += 1.5
    weights[width - 1] += 1.5
    for power in range(1, width.bit_length() - 1):
        weights[1 << power] += 0.6
    for hint in hints:
        for amount, weight in (
            (hint, 3.0),
            (width - hint, 0.5),
            (hint.bit_length() - 1, 0.5),
            (hint.bit_length(), 0.5),
        ):
            if amount in weights:
                weights[amount] += weight / len(hints)
    return weights


def plain_vocabulary(widths: Sequence[int], is_condition: bool) -> Vocabulary:
    """The vocabulary of the first attempt, which has what most short programs need."""
    wide = [width for width in widths if width > 1]
    operations = [name for name in _PLAIN_OPERATIONS if not (is_condition and name == "select")]
    constants = [(value, width) for width in wide for value in (0, 1, all_ones(width))]
    return Vocabulary(operations, constants, [(amount, width) for width in wide for amount in (1, width - 1)], wide)


def _hints(example: Function) -> list[int]:
    return sorted({node.value for node in example.nodes if node.operation == "constant" and node.width > 1})


def broad_vocabulary(widths: Sequence[int], example: Function) -> Vocabulary:
    """Every operation, with the likeliest constants, so that no program of one or two instructions is missed."""
    wide = [width for width in widths if width > 1]

    def likeliest(weights_for: Callable[[int, Sequence[int]], dict[int, float]]) -> list[Constant]:
        ranked = {width: Counter(weights_for(width, _hints(example))).most_common(12) for width in wide}
        return [(value, width) for width in wide for value, _ in ranked[width]]

    return Vocabulary(list(OPERATION_CHANCES), likeliest(_constant_weights), likeliest(_amount_weights), wide)


def draw_vocabulary(
    widths: Sequence[int],
    examples: Sequence[Function],
    chances: Mapping[str, float],
    random: np.random.Generator,
) -> Vocabulary:
    """A random vocabulary for values of these widths. It favours the constants of the `examples`."""
    example = examples[int(random.integers(len(examples)))]
    hints = _hints(example)
    used = {node.operation for node in example.instructions} if random.random() < 0.3 else set()
    scale = random.uniform(0.7, 1.2)
    operations = [
        name for name, chance in chances.items() if random.random() < max(scale * chance, 0.8 * (name in used))
    ]
    if not set(COMPARISONS).intersection(operations):
        operations = [name for name in operations if name != "select"]
    wide = [width for width in widths if width > 1]
    if wide and max(wide) < 64 and random.random() < 0.08:
        wide.append(2 * max(wide))
    constants = []
    amounts = []
    for width in wide:
        constants += [(value, width) for value in _draw(_constant_weights(width, hints), 4, random)]
        if set(SHIFTS).intersection(operations):
            amounts += [(value, width) for value in _draw(_amount_weights(width, hints), 3, random)]
    return Vocabulary(operations, constants, amounts, wide)
