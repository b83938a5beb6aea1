"""The kernels that enumerate expressions by cost, and keep one for each distinct row of values on the test cases.

Nothing here is trusted: whatever it finds is tested and proved afterwards.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import int64, uint64
from numpy.typing import NDArray

from passlab.synthesis.kernels import inline_kernel, inner_kernel, kernel
from passlab.synthesis.operations import OPERATIONS

# An operation's code is its place in OPERATIONS. They are NumPy integers so that Numba compiles each kernel once.
ADD, SUB, AND, OR, XOR, MUL, SHL, LSHR, ASHR, UDIV, UREM, SDIV, SREM = np.arange(13)
EQ, NE, ULT, ULE, SLT, SLE, ZEXT, SEXT, TRUNC, SELECT = np.arange(13, len(OPERATIONS))
# The codes of the leaves: a value that is given, a constant, and a constant that is only used as a shift's amount.
GIVEN, CONSTANT, AMOUNT = np.arange(-3, 0)
NO_ROW = int64(-1)
# The columns of `Bank.rows`.
CODE, FIRST, SECOND, THIRD, COST, WIDTH = range(6)
MOST_PARTS = 24

ZERO, ONE, ONES = uint64(0), uint64(1), ~uint64(0)
_ROW_BITS = uint64((1 << 24) - 1)
_MULTIPLIERS = np.random.default_rng(0).integers(1 << 63, size=64, dtype=uint64) * 2 + 1


class Bank(NamedTuple):
    """Expressions in order of cost, with the leaves first. The row after the last one is scratch space."""

    values: NDArray[uint64]
    """Each expression's value on each test case, of which there are at most 64."""
    rows: NDArray[int64]
    table: NDArray[uint64]
    """An open-addressing hash table. An entry is the top of a row's hash, above its number plus one."""
    size: NDArray[int64]
    """One number: how many rows are in use."""
    parts: NDArray[int64]
    """Scratch space for `list_parts`."""


@inline_kernel
def mask_of(width: Any) -> Any:
    return ONES >> uint64(64 - width)


@inline_kernel
def signed(value: Any, width: Any) -> Any:
    return int64(value << uint64(64 - width)) >> (64 - width)


@inline_kernel
def is_invalid(code: Any, left: Any, right: Any, width: Any) -> Any:
    """Whether the operation would give poison or trap."""
    if SHL <= code <= ASHR:
        return right >= uint64(width)
    if code in (SDIV, SREM):
        return right == ZERO or (right == mask_of(width) and left == ONE << uint64(width - 1))
    return code in (UDIV, UREM) and right == ZERO


@inline_kernel
def operate(code: Any, left: Any, right: Any, width: Any) -> Any:
    """An operation on valid operands of `width` bits, before it is cut to the width of its result."""
    if code == ADD:
        return left + right
    if code == SUB:
        return left - right
    if code == AND:
        return left & right
    if code == OR:
        return left | right
    if code == XOR:
        return left ^ right
    if code == MUL:
        return left * right
    if code == SHL:
        return left << (right & uint64(63))
    if code == LSHR:
        return left >> (right & uint64(63))
    if code == ASHR:
        return uint64(signed(left, width) >> int64(right & uint64(63)))
    if code == UDIV:
        return left // right
    if code == UREM:
        return left % right
    if code == SDIV:
        return uint64(_quotient(signed(left, width), signed(right, width)))
    if code == SREM:
        return left - right * uint64(_quotient(signed(left, width), signed(right, width)))
    if code == EQ:
        return uint64(left == right)
    if code == NE:
        return uint64(left != right)
    if code == ULT:
        return uint64(left < right)
    if code == ULE:
        return uint64(left <= right)
    if code == SLT:
        return uint64(signed(left, width) < signed(right, width))
    if code == SLE:
        return uint64(signed(left, width) <= signed(right, width))
    return uint64(signed(left, width)) if code == SEXT else left


@inner_kernel
def _quotient(dividend: Any, divisor: Any) -> Any:
    """Rounds toward zero, where Python's // rounds down."""
    magnitude = int64(uint64(abs(dividend)) // uint64(abs(divisor)))
    return -magnitude if (dividend < 0) != (divisor < 0) else magnitude


@inline_kernel
def _fill_with(code: Any, left: Any, right: Any, width: Any, mask: Any, result: Any) -> None:
    for case in range(len(result)):
        result[case] = operate(code, left[case], right[case], width) & mask


@inner_kernel
def fill(code: Any, left: Any, right: Any, width: Any, result_width: Any, result: Any) -> bool:
    """Computes an operation on every test case. It gives False if that is invalid on any of them."""
    if SHL <= code <= SREM:
        for case in range(len(result)):
            if is_invalid(code, left[case], right[case], width):
                return False
    mask = mask_of(result_width)
    # Each common operation gets a loop of its own, which LLVM then vectorises.
    if code == ADD:
        _fill_with(ADD, left, right, width, mask, result)
    elif code == SUB:
        _fill_with(SUB, left, right, width, mask, result)
    elif code == AND:
        _fill_with(AND, left, right, width, mask, result)
    elif code == OR:
        _fill_with(OR, left, right, width, mask, result)
    elif code == XOR:
        _fill_with(XOR, left, right, width, mask, result)
    elif code == MUL:
        _fill_with(MUL, left, right, width, mask, result)
    elif code == SHL:
        _fill_with(SHL, left, right, width, mask, result)
    elif code == LSHR:
        _fill_with(LSHR, left, right, width, mask, result)
    elif code == ASHR:
        _fill_with(ASHR, left, right, width, mask, result)
    else:
        _fill_with(code, left, right, width, mask, result)
    return True


@inline_kernel
def _hash(values: Any, width: Any) -> Any:
    total = uint64(width)
    for case in range(len(values)):
        total += (values[case] ^ values[case] >> uint64(31)) * _MULTIPLIERS[case]
    total = (total ^ total >> uint64(32)) * _MULTIPLIERS[0]
    return total ^ total >> uint64(29)


@inline_kernel
def _slot(table: Any, key: Any) -> Any:
    """The slot that has the hash `key`, or the empty one where it belongs."""
    last = uint64(len(table) - 1)
    slot = key & last
    while table[slot] != ZERO and (table[slot] ^ key) > _ROW_BITS:
        slot = (slot + ONE) & last
    return slot


@inline_kernel
def look_up(bank: Bank, values: Any, width: Any) -> Any:
    """The row that has these values, or NO_ROW."""
    return int64(bank.table[_slot(bank.table, _hash(values, width))] & _ROW_BITS) - 1


@inline_kernel
def _register(bank: Bank, row: Any, width: Any) -> bool:
    """Enters a row's values in the hash table, unless an earlier row has the same."""
    key = _hash(bank.values[row], width)
    slot = _slot(bank.table, key)
    if bank.table[slot] != ZERO:
        return False
    bank.table[slot] = key & ~_ROW_BITS | uint64(row + 1)
    return True


@inline_kernel
def _is_full(bank: Bank) -> Any:
    return bank.size[0] >= len(bank.rows) - 1


@inline_kernel
def _keep_if_new(bank: Bank, code: Any, first: Any, second: Any, third: Any, cost: Any, width: Any) -> None:
    """Makes the scratch row an expression, if it varies and no other has its values."""
    row = bank.size[0]
    values = bank.values[row]
    varying = ZERO
    for case in range(len(values)):
        varying |= values[case] ^ values[0]
    if varying and not _is_full(bank) and _register(bank, row, width):
        for column, entry in enumerate((code, first, second, third, cost, width)):
            bank.rows[row, column] = entry
        bank.size[0] += 1


@inline_kernel
def is_commutative(code: Any) -> Any:
    return (code <= MUL and code != SUB) or code in (EQ, NE)


@inner_kernel
def list_parts(bank: Bank, row: Any) -> Any:
    """Puts an expression and its subexpressions, but no leaf, in `bank.parts`, and gives their number."""
    bank.parts[0] = row
    count = int64(1)
    done = 0
    while done < count:
        for column in (FIRST, SECOND, THIRD):
            part = bank.rows[bank.parts[done], column]
            if part != NO_ROW and bank.rows[part, COST] and count < MOST_PARTS:
                bank.parts[count] = part
                count += 1
        done += 1
    return count


@inner_kernel
def _combine(bank: Bank, row: Any, other: Any, codes: Any, cost: Any) -> None:
    """Tries each operation on an expression that is not a constant and another of its width, in both orders."""
    width = bank.rows[row, WIDTH]
    kind = bank.rows[other, CODE]
    for code in codes:
        is_shift = SHL <= code <= ASHR
        if (kind == AMOUNT and not is_shift) or (width == 1 and not AND <= code <= XOR):
            continue
        result_width = 1 if code >= EQ else width
        for exchanged in range(1 if is_commutative(code) or kind == AMOUNT else 2):
            if is_shift and kind == CONSTANT and not exchanged:
                continue
            left = other if exchanged else row
            right = row if exchanged else other
            if fill(code, bank.values[left], bank.values[right], width, result_width, bank.values[bank.size[0]]):
                _keep_if_new(bank, code, left, right, NO_ROW, cost, result_width)


@inner_kernel
def _select_with(bank: Bank, condition: Any, leaves: Any, parts: Any, cost: Any) -> None:
    """Tries a condition on each pair among the leaves and the condition's own parts."""
    for first in range(leaves + parts):
        chosen = first if first < leaves else bank.parts[first - leaves]
        width = bank.rows[chosen, WIDTH]
        for second in range(leaves + parts):
            otherwise = second if second < leaves else bank.parts[second - leaves]
            if bank.rows[otherwise, WIDTH] != width or AMOUNT in (bank.rows[chosen, CODE], bank.rows[otherwise, CODE]):
                continue
            result = bank.values[bank.size[0]]
            for case in range(len(result)):
                result[case] = bank.values[chosen if bank.values[condition, case] else otherwise, case]
            _keep_if_new(bank, SELECT, condition, chosen, otherwise, cost, width)


@inner_kernel
def _extend(bank: Bank, row: Any, leaves: Any, codes: Any, widths: Any, selects: bool, cost: Any) -> None:
    """Tries one more instruction on an expression. Its other operands are leaves or its own parts, which are free."""
    width = bank.rows[row, WIDTH]
    parts = list_parts(bank, row)
    for index in range(leaves + parts):
        other = index if index < leaves else bank.parts[index - leaves]
        if bank.rows[other, WIDTH] == width:
            _combine(bank, row, other, codes, cost)
    for result_width in widths:
        for code in (ZEXT, SEXT, TRUNC):
            if result_width != width and (code == TRUNC) == (result_width < width):
                fill(code, bank.values[row], bank.values[row], width, result_width, bank.values[bank.size[0]])
                _keep_if_new(bank, code, row, NO_ROW, NO_ROW, cost, result_width)
    if selects and width == 1:
        _select_with(bank, row, leaves, parts, cost)


@kernel
def grow(bank: Bank, codes: Any, widths: Any, selects: bool, starts: Any) -> None:
    """Fills a bank that has only its leaves, until it is full or has every cost up to `len(starts) - 2`.

    `codes` are the binary operations to use, and `widths` those to cast to. `starts` gets each cost's first row.
    """
    leaves = bank.size[0]
    for row in range(leaves):
        if bank.rows[row, CODE] != AMOUNT:
            _register(bank, row, bank.rows[row, WIDTH])
    starts[0] = 0
    starts[1] = leaves
    for cost in range(1, len(starts) - 1):
        for row in range(starts[cost - 1], starts[cost]):
            if bank.rows[row, CODE] not in (CONSTANT, AMOUNT) and not _is_full(bank):
                _extend(bank, row, leaves, codes, widths, selects, cost)
        for cheaper in range(1, (cost + 1) // 2):
            dearer = cost - 1 - cheaper
            for row in range(starts[dearer], starts[dearer + 1]):
                for other in range(starts[cheaper], min(row, starts[cheaper + 1])):
                    if _is_full(bank):
                        break
                    if bank.rows[row, WIDTH] == bank.rows[other, WIDTH]:
                        _combine(bank, row, other, codes, cost)
        starts[cost + 1] = bank.size[0]
