"""The kernels that look for one last instruction which turns expressions of a bank into the goal.

Working back from the goal reaches about twice the cost that the bank holds, and solves for a last constant.
"""

from typing import Any, NamedTuple

from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numpy import int64, uint64
from numpy.typing import NDArray

from passlab.synthesis.kernels import inline_kernel, inner_kernel, kernel
from passlab.synthesis.search.bank import (
    ADD,
    AMOUNT,
    AND,
    ASHR,
    CODE,
    CONSTANT,
    COST,
    EQ,
    LSHR,
    MUL,
    NE,
    NO_ROW,
    ONE,
    ONES,
    OR,
    SELECT,
    SHL,
    SLT,
    SUB,
    TRUNC,
    ULT,
    WIDTH,
    XOR,
    ZERO,
    Bank,
    fill,
    is_commutative,
    is_invalid,
    list_parts,
    look_up,
    mask_of,
    operate,
)

SOLVED = int64(-2)
"""Stands for the match's own constant among its operands."""
# Besides an operation's code, a match may have one of these: the row itself, or a test of `row & constant`.
SAME, ANY_BIT_SET, NO_BIT_SET = int64(100), int64(101), int64(102)
_MOST_ARMS = 256


class Matches(NamedTuple):
    """The cheapest instructions found so far, in the columns of `Bank.rows`. An unused row has too high a cost."""

    rows: NDArray[int64]
    constants: NDArray[uint64]
    bound: NDArray[int64]
    """One number: the cost that a match must be below, which is that of the dearest row."""
    listed: NDArray[int64]
    """Scratch space for a list of the bank's rows."""
    case_masks: NDArray[uint64]
    """Scratch space with a bit for each test case, for each of the bank's rows."""


@inner_kernel
def _record(matches: Matches, code: Any, first: Any, second: Any, third: Any, cost: Any, constant: Any) -> None:
    if cost >= matches.bound[0]:
        return
    slot = 0
    while matches.rows[slot, COST] != matches.bound[0]:
        slot += 1
    for column, entry in enumerate((code, first, second, third, cost)):
        matches.rows[slot, column] = entry
    matches.constants[slot] = constant
    matches.bound[0] = 0
    for slot in range(len(matches.rows)):
        matches.bound[0] = max(matches.bound[0], matches.rows[slot, COST])


@inline_kernel
def _try(
    bank: Bank, matches: Matches, goal: Any, mask: Any, code: Any, operands: Any, cost: Any, constant: Any
) -> None:
    """Records the instruction if it gives the goal. Most fail on the first test case."""
    left, right = operands
    width = bank.rows[max(left, right), WIDTH]
    for case in range(len(goal)):
        left_value = constant if left == SOLVED else bank.values[left, case]
        right_value = constant if right == SOLVED else bank.values[right, case]
        if is_invalid(code, left_value, right_value, width):
            return
        if operate(code, left_value, right_value, width) & mask != goal[case]:
            return
    _record(matches, code, left, right, NO_ROW, cost, constant)


@inline_kernel
def _cost(bank: Bank, row: Any, other: Any) -> Any:
    return bank.rows[row, COST] + bank.rows[other, COST] + 1


@inner_kernel
def _match_by_inverse(bank: Bank, matches: Matches, goal: Any, width: Any) -> None:
    """Given one operand of add, sub or xor, the goal fixes the other, which the hash table then finds."""
    needed = bank.values[bank.size[0]]
    for row in range(bank.size[0]):
        if 2 * bank.rows[row, COST] + 1 >= matches.bound[0]:
            return
        if bank.rows[row, WIDTH] != width or bank.rows[row, CODE] == AMOUNT:
            continue
        values = bank.values[row]
        for code, inverse, row_is_first in ((XOR, XOR, False), (ADD, SUB, False), (SUB, ADD, False), (SUB, SUB, True)):
            fill(inverse, values if row_is_first else goal, goal if row_is_first else values, width, width, needed)
            other = look_up(bank, needed, width)
            if other >= row:
                first, second = (row, other) if row_is_first else (other, row)
                _record(matches, code, first, second, NO_ROW, _cost(bank, row, other), ZERO)


@inner_kernel
def _match_bitwise(bank: Bank, matches: Matches, goal: Any, width: Any, code: Any) -> None:
    """Each operand of `and` has all of the goal's ones, and each operand of `or` all of its zeros, as few rows do."""
    flip = ZERO if code == AND else mask_of(width)
    constant = ZERO
    for value in goal:
        constant |= value ^ flip
    count = 0
    for row in range(bank.size[0]):
        case = 0
        while case < len(goal) and not (goal[case] ^ flip) & ~(bank.values[row, case] ^ flip):
            case += 1
        if case < len(goal) or bank.rows[row, WIDTH] != width:
            continue
        _try(bank, matches, goal, mask_of(width), code, (row, SOLVED), bank.rows[row, COST] + 1, constant ^ flip)
        for other in matches.listed[: min(count, 4 + 2 * bank.size[0] // (count + 1))]:
            _try(bank, matches, goal, mask_of(width), code, (row, other), _cost(bank, row, other), ZERO)
        matches.listed[count] = row
        count += 1


@inner_kernel
def _match_pairs(bank: Bank, matches: Matches, goal: Any, width: Any, codes: Any, leaves: Any) -> None:
    """Tries operations with no inverse. A row meets its own parts and the leaves, and more rows the cheaper it is."""
    for row in range(bank.size[0]):
        row_width = bank.rows[row, WIDTH]
        if bank.rows[row, COST] + 1 >= matches.bound[0]:
            return
        if row_width == 1 or (width not in (1, row_width)):
            continue
        parts = list_parts(bank, row)
        for index in range(-parts, min(row, max(leaves, bank.size[0] // (row + 1)))):
            other = bank.parts[-1 - index] if index < 0 else index
            if bank.rows[other, WIDTH] != row_width or bank.rows[other, CODE] == AMOUNT:
                continue
            cost = bank.rows[row, COST] + 1 if index < 0 else _cost(bank, row, other)
            for code in codes:
                _try(bank, matches, goal, mask_of(width), code, (row, other), cost, ZERO)
                if not is_commutative(code):
                    _try(bank, matches, goal, mask_of(width), code, (other, row), cost, ZERO)


@inner_kernel
def _match_selects(bank: Bank, matches: Matches, goal: Any, width: Any) -> None:
    """Finds pairs of rows that between them give the goal on every test case, then a condition to pick one by."""
    every_case = mask_of(len(goal))
    masks = matches.case_masks
    arms = 0
    for row in range(bank.size[0]):
        is_arm = bank.rows[row, WIDTH] == width and arms < _MOST_ARMS
        if not is_arm and bank.rows[row, WIDTH] != 1:
            continue
        mask = ZERO
        for case in range(len(goal)):
            mask |= uint64(bank.values[row, case] == (goal[case] if is_arm else ONE)) << uint64(case)
        masks[row] = mask
        if is_arm and mask not in (ZERO, every_case) and (mask & (mask - ONE) or not bank.rows[row, COST]):
            cheaper = 0
            while cheaper < arms and mask & ~masks[matches.listed[cheaper]]:
                cheaper += 1
            if cheaper == arms:
                matches.listed[arms] = row
                arms += 1
    for chosen in matches.listed[:arms]:
        for otherwise in matches.listed[:arms]:
            if masks[chosen] | masks[otherwise] != every_case:
                continue
            for row in range(bank.size[0]):
                cost = _cost(bank, chosen, otherwise) + bank.rows[row, COST]
                if cost >= matches.bound[0]:
                    break
                right_cases = masks[row] & masks[chosen] | ~masks[row] & masks[otherwise]
                if bank.rows[row, WIDTH] == 1 and right_cases == every_case:
                    _record(matches, SELECT, row, chosen, otherwise, cost, ZERO)


@inline_kernel
def _inverse(odd: Any) -> Any:
    """The multiplicative inverse modulo 2**64, by Newton's method."""
    inverse = odd
    for _ in range(5):
        inverse *= uint64(2) - odd * inverse
    return inverse


@inner_kernel
def _match_constants(bank: Bank, matches: Matches, goal: Any, width: Any, row: Any) -> None:
    """Solves for the constant operand of an arithmetic instruction from one test case, and tries it on the others."""
    mask = mask_of(width)
    cost = bank.rows[row, COST] + 1
    value = bank.values[row, 0]
    wanted = goal[0]
    _try(bank, matches, goal, mask, XOR, (row, SOLVED), cost, value ^ wanted)
    _try(bank, matches, goal, mask, ADD, (row, SOLVED), cost, (wanted - value) & mask)
    _try(bank, matches, goal, mask, SUB, (SOLVED, row), cost, (wanted + value) & mask)
    if value and wanted:
        _try(bank, matches, goal, mask, SHL, (row, SOLVED), cost, trailing_zeros(wanted) - trailing_zeros(value))
        _try(bank, matches, goal, mask, LSHR, (row, SOLVED), cost, leading_zeros(wanted) - leading_zeros(value))
    sign = mask if value >> uint64(width - 1) else ZERO
    amount = leading_zeros(wanted ^ sign) - leading_zeros(value ^ sign) if wanted != sign else uint64(width - 1)
    _try(bank, matches, goal, mask, ASHR, (row, SOLVED), cost, amount)
    for case in range(len(goal)):
        if bank.values[row, case] & ONE:
            _try(
                bank,
                matches,
                goal,
                mask,
                MUL,
                (row, SOLVED),
                cost,
                goal[case] * _inverse(bank.values[row, case]) & mask,
            )
            return


@inner_kernel
def _match_thresholds(bank: Bank, matches: Matches, goal: Any, row: Any) -> None:
    """Solves for the constant of a comparison, or the mask of a bit test, that picks out the true cases."""
    values = bank.values[row]
    cost = bank.rows[row, COST] + 1
    mask = mask_of(bank.rows[row, WIDTH])
    for low_side in (ZERO, ONE):
        for code, bias in ((ULT, ZERO), (SLT, mask - (mask >> ONE))):
            low = ZERO
            high = ONES
            case = 0
            while case < len(goal) and low < high:
                if goal[case] == low_side:
                    low = max(low, values[case] ^ bias)
                else:
                    high = min(high, values[case] ^ bias)
                case += 1
            if low < high:
                roundest = high & ONES << (uint64(63) - leading_zeros(low ^ high))
                if low_side:
                    _record(matches, code, row, SOLVED, NO_ROW, cost, roundest ^ bias)
                else:
                    _record(matches, code, SOLVED, row, NO_ROW, cost, (roundest - ONE) ^ bias)
        bits = mask
        example = ZERO
        for case in range(len(goal)):
            if goal[case] == low_side:
                bits &= ~values[case]
                example = values[case]
        _try(bank, matches, goal, ONE, EQ if low_side else NE, (row, SOLVED), cost, example)
        case = 0
        while case < len(goal) and (goal[case] == low_side or values[case] & bits):
            case += 1
        if case == len(goal):
            _record(matches, NO_BIT_SET if low_side else ANY_BIT_SET, row, SOLVED, NO_ROW, cost + 1, bits)


@kernel
def find_matches(bank: Bank, matches: Matches, goal: Any, width: Any, codes: Any, leaves: Any) -> None:
    """Records the cheapest ways to give `goal`. `codes` are the operations to try on pairs of rows, one by one."""
    same = look_up(bank, goal, width)
    if same != NO_ROW:
        _record(matches, SAME, same, NO_ROW, NO_ROW, bank.rows[same, COST], ZERO)
    for row in range(bank.size[0]):
        row_width = bank.rows[row, WIDTH]
        if bank.rows[row, COST] + 1 >= matches.bound[0]:
            break
        if bank.rows[row, CODE] in (CONSTANT, AMOUNT) or row_width == 1:
            continue
        if row_width > width:
            _try(bank, matches, goal, mask_of(width), TRUNC, (row, row), bank.rows[row, COST] + 1, ZERO)
        if width == 1:
            _match_thresholds(bank, matches, goal, row)
        elif row_width == width:
            _match_constants(bank, matches, goal, width, row)
    _match_by_inverse(bank, matches, goal, width)
    _match_bitwise(bank, matches, goal, width, AND)
    _match_bitwise(bank, matches, goal, width, OR)
    if len(codes):
        _match_pairs(bank, matches, goal, width, codes, leaves)
    if width > 1:
        _match_selects(bank, matches, goal, width)
