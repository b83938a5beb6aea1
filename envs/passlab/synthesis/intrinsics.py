"""LLVM's integer intrinsics as plain instructions, since the code that passlab writes has no calls."""

from collections.abc import Callable
from functools import partial

from passlab.synthesis.functions import Builder
from passlab.synthesis.operations import all_ones, sign_bit
from passlab.synthesis.poison import overflows


def repeated(pattern: int, period: int, width: int) -> int:
    """The number whose every `period` bits are `pattern`."""
    return sum(pattern << place for place in range(0, width, period)) & all_ones(width)


def _alternate_fields(size: int, width: int) -> int:
    """The mask of every other field of `size` bits, as in 0x0F0F."""
    return repeated(all_ones(size), 2 * size, width)


def _count_ones(builder: Builder, value: int) -> int:
    """Adds neighbouring bits, then pairs, then nibbles, and gathers the bytes with a multiplication."""
    width = builder.width(value)
    constant = builder.with_constant
    odd_bits = constant("and", constant("lshr", value, 1), _alternate_fields(1, width))
    pairs = builder.apply("sub", value, odd_bits)
    halves = (constant("and", half, _alternate_fields(2, width)) for half in (pairs, constant("lshr", pairs, 2)))
    nibbles = builder.apply("add", *halves)
    counts = constant("and", builder.apply("add", nibbles, constant("lshr", nibbles, 4)), _alternate_fields(4, width))
    return constant("lshr", constant("mul", counts, repeated(1, 8, width)), width - 8)


def prefix_scan(operation: str, shift: str, builder: Builder, value: int) -> int:
    """Combines each bit with all of those on one side of it, by shifts of 1, 2, 4 and so on."""
    for power in range(builder.width(value).bit_length() - 1):
        value = builder.apply(operation, value, builder.with_constant(shift, value, 1 << power))
    return value


def _leading_zeros(builder: Builder, value: int) -> int:
    return _count_ones(builder, builder.with_constant("xor", prefix_scan("or", "lshr", builder, value), -1))


def _trailing_zeros(builder: Builder, value: int) -> int:
    below_lowest = builder.apply(
        "and", builder.with_constant("xor", value, -1), builder.with_constant("add", value, -1)
    )
    return _count_ones(builder, below_lowest)


def _reverse(smallest_field: int, builder: Builder, value: int) -> int:
    """Exchanges the halves, then the halves of each half, down to fields of `smallest_field` bits."""
    width = builder.width(value)
    size = width // 2
    while size >= smallest_field:
        mask = -1 if size == width // 2 else _alternate_fields(size, width)
        high = builder.with_constant("and", builder.with_constant("lshr", value, size), mask)
        low = builder.with_constant("shl", builder.with_constant("and", value, mask), size)
        value = builder.apply("or", high, low)
        size //= 2
    return value


def _absolute(builder: Builder, value: int) -> int:
    negated = builder.apply("sub", builder.constant(0, builder.width(value)), value)
    return builder.apply("select", builder.with_constant("slt", value, 0), negated, value)


def _extreme(comparison: str, builder: Builder, left: int, right: int) -> int:
    return builder.apply("select", builder.apply(comparison, left, right), left, right)


def _funnel_shift(towards: str, builder: Builder, high: int, low: int, amount: int) -> int:
    width = builder.width(high)
    kept, filler, back = (high, low, "lshr") if towards == "shl" else (low, high, "shl")
    forward = builder.with_constant("and", amount, width - 1)
    backward = builder.with_constant("and", builder.apply("sub", builder.constant(0, width), amount), width - 1)
    joined = builder.apply("or", builder.apply(towards, kept, forward), builder.apply(back, filler, backward))
    return joined if high == low else builder.apply("select", builder.with_constant("eq", forward, 0), kept, joined)


def _saturate(operation: str, signed: bool, builder: Builder, left: int, right: int) -> int:
    width = builder.width(left)
    if signed:
        limit = builder.with_constant("xor", builder.with_constant("ashr", left, width - 1), sign_bit(width) - 1)
    else:
        limit = builder.constant(-1 if operation == "add" else 0, width)
    wrapped = builder.apply(operation, left, right)
    return builder.apply("select", overflows(builder, operation, left, right, signed), limit, wrapped)


def three_way(builder: Builder, less_than: str, left: int, right: int, width: int) -> int:
    """-1, 0 or 1 in `width` bits, as `llvm.scmp` and `llvm.ucmp` give."""
    above = builder.apply("zext", builder.apply(less_than, right, left), width=width)
    return builder.apply("select", builder.apply(less_than, left, right), builder.constant(-1, width), above)


WIDTHS = (8, 16, 32, 64, 128)
"""The widths for which the expansions are right."""
BIT_INTRINSICS: dict[str, Callable[[Builder, int], int]] = {
    "ctpop": _count_ones,
    "ctlz": _leading_zeros,
    "cttz": _trailing_zeros,
    "bswap": partial(_reverse, 8),
    "bitreverse": partial(_reverse, 1),
}
EXPANSIONS: dict[str, Callable[..., int]] = {
    **BIT_INTRINSICS,
    "abs": _absolute,
    "smin": partial(_extreme, "slt"),
    "smax": partial(_extreme, "sgt"),
    "umin": partial(_extreme, "ult"),
    "umax": partial(_extreme, "ugt"),
    "fshl": partial(_funnel_shift, "shl"),
    "fshr": partial(_funnel_shift, "lshr"),
    "uadd.sat": partial(_saturate, "add", False),
    "usub.sat": partial(_saturate, "sub", False),
    "sadd.sat": partial(_saturate, "add", True),
    "ssub.sat": partial(_saturate, "sub", True),
    "expect": lambda builder, value, likely: value,
}
