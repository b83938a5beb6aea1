"""Short programs of one value whose constants the solver fills in.

A magic multiplier, or a table packed into a constant, cannot be guessed, and is no nearer for being partly right.
"""

from collections.abc import Sequence

from passlab.synthesis.functions import Builder
from passlab.synthesis.operations import SHIFTS
from passlab.synthesis.solver import Verdict, satisfy

Sketch = tuple[str, ...]
"""Operations that each take the value so far and a constant. In a `table`, the constant is shifted by the value."""
SKETCHES: tuple[Sketch, ...] = (
    ("mul", "lshr"),
    ("and", "mul", "lshr"),
    ("mul", "and", "mul", "lshr"),
    ("table", "and"),
    ("shl", "table", "and"),
    ("shl", "table", "and", "add"),
)
_SOLVER_SECONDS = 0.3


def apply_sketch(builder: Builder, sketch: Sketch, value: int, constants: Sequence[int]) -> tuple[int, int]:
    """The result of the sketch on nodes of the builder, and the condition under which some shift is too long."""
    too_long = []
    for step, constant in zip(sketch, constants, strict=True):
        operation, left, right = ("lshr", constant, value) if step == "table" else (step, value, constant)
        if operation in SHIFTS:
            too_long.append(builder.with_constant("uge", right, builder.width(right)))
        value = builder.apply(operation, left, right)
    return value, builder.any_of(too_long)


def solve_constants(sketch: Sketch, width: int, examples: Sequence[tuple[int, int]]) -> tuple[int, ...] | None:
    """Constants with which the sketch turns each example's value into its result, if the solver soon finds some."""
    builder = Builder([width] * len(sketch))
    faults = []
    for value, expected in examples:
        result, too_long = apply_sketch(builder, sketch, builder.constant(value, width), builder.arguments)
        faults += [too_long, builder.with_constant("ne", result, expected)]
    answer = satisfy(builder.function(builder.negate(builder.any_of(faults))), _SOLVER_SECONDS)
    return answer.arguments if answer.verdict is Verdict.FOUND else None
