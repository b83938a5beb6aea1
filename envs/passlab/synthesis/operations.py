"""The integer operations of straight-line code, under LLVM's names, and what each computes."""

import operator
from collections.abc import Callable
from typing import Any

SHIFTS = ("shl", "lshr", "ashr")
DIVISIONS = ("udiv", "urem", "sdiv", "srem")
ARITHMETIC = ("add", "sub", "and", "or", "xor", "mul", *SHIFTS, *DIVISIONS)
COMPARISONS = ("eq", "ne", "ult", "ule", "slt", "sle")
"""LLVM's other four comparisons are these with their operands exchanged."""
CASTS = ("zext", "sext", "trunc")
OPERATIONS = (*ARITHMETIC, *COMPARISONS, *CASTS, "select")
COMMUTATIVE = ("add", "and", "or", "xor", "mul", "eq", "ne")
MIRRORED = {"ugt": "ult", "uge": "ule", "sgt": "slt", "sge": "sle"}

_UNSIGNED: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "eq": operator.eq,
    "ne": operator.ne,
    "ult": operator.lt,
    "ule": operator.le,
}


def all_ones(width: int) -> int:
    return (1 << width) - 1


def sign_bit(width: int) -> int:
    return 1 << (width - 1)


def as_signed(value: Any, width: int) -> Any:
    """Extends the sign of a `width`-bit value. An unsigned array wraps around where a Python int goes negative."""
    return (value ^ sign_bit(width)) - sign_bit(width)


def _negated_if(negative: Any, value: Any, width: int) -> Any:
    return ((value ^ -negative) + negative) & all_ones(width)


def compute(operation: str, width: int, operands: list[Any]) -> Any:
    """The result of an operation on unsigned Python ints or arrays, before it is cut to the result's width.

    `width` is that of the operands. Where LLVM gives poison or undefined behaviour, the result is arbitrary.
    """
    if operation == "select":
        condition, chosen, otherwise = operands
        return otherwise ^ ((chosen ^ otherwise) * condition)
    if operation in CASTS:
        return as_signed(operands[0], width) if operation == "sext" else operands[0]
    left, right = operands
    if operation in _UNSIGNED:
        return _UNSIGNED[operation](left, right)
    sign = sign_bit(width)
    match operation:
        case "slt":
            return (left ^ sign) < (right ^ sign)
        case "sle":
            return (left ^ sign) <= (right ^ sign)
        case "shl":
            return left << (right % width)
        case "lshr":
            return left >> (right % width)
        case "ashr":
            return ((left ^ sign) >> (right % width)) - (sign >> (right % width))
        case "udiv":
            return left // (right + (right == 0))
        case "urem":
            return left % (right + (right == 0))
    left_negative = left >> (width - 1)
    right_negative = right >> (width - 1)
    magnitudes = [_negated_if(left_negative, left, width), _negated_if(right_negative, right, width)]
    if operation == "sdiv":
        return _negated_if(left_negative ^ right_negative, compute("udiv", width, magnitudes), width)
    return _negated_if(left_negative, compute("urem", width, magnitudes), width)
