"""A stochastic search, which changes a program a little at a time to lower the bits that it gets wrong.

It reaches longer programs than enumeration does, when coming closer to the results is a step toward the answer.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros
from numpy import int64, uint64
from numpy.typing import NDArray

from passlab.synthesis.functions import Builder, Inputs, evaluate_nodes
from passlab.synthesis.kernels import (
    count_ones,
    inline_kernel,
    inner_kernel,
    kernel,
    random_below,
    random_bits,
    random_state,
)
from passlab.synthesis.operations import ARITHMETIC, OPERATIONS, all_ones
from passlab.synthesis.search.bank import ADD, ASHR, ONE, SHL, ZERO, fill, mask_of
from passlab.synthesis.search.vocabulary import Vocabulary

_MOST_INSTRUCTIONS = 20
_PROPOSALS = 400_000
_USUAL_OPERATIONS = ("add", "sub", "and", "or", "xor", "shl", "lshr")
# A program has a row for each given value, and then for each instruction. An operand is a row, or the constant.
_CODE, _LEFT, _RIGHT, _BITS = range(4)
_THE_CONSTANT = int64(-1)


class _Setting(NamedTuple):
    givens: int
    width: int
    goal_width: int
    most_rows: int
    codes: NDArray[int64]
    constants: NDArray[uint64]
    temperature: float
    instruction_penalty: float
    """What an instruction costs, in wrong bits."""
    by_difference: bool
    """Whether an error is the number of bits in the arithmetic difference, and not the number that differ."""
    random: NDArray[uint64]


@inner_kernel
def _draw_constant(setting: _Setting, code: Any, old: Any) -> Any:
    """A constant for the operation: one from the vocabulary, or a small change of the `old` one."""
    width = setting.width
    place = uint64(random_below(setting.random, width))
    kind = random_below(setting.random, 8)
    if SHL <= code <= ASHR:
        return int64(place) if kind < 3 else 1 << random_below(setting.random, count_ones(uint64(width - 1)))
    if kind < 3:
        bits = setting.constants[random_below(setting.random, len(setting.constants))]
    elif kind < 5:
        bits = uint64(old) ^ ONE << place
    elif kind < 7:  # One bit of every field of 2, 4, 8 or 16 bits.
        period = 2 << random_below(setting.random, 4)
        bits = uint64(old) ^ mask_of(64) // mask_of(period) << place % uint64(period)
    else:
        bits = uint64(old) ^ mask_of(width) >> place
    return int64(bits & mask_of(width))


@inner_kernel
def _insert(setting: _Setting, program: Any, rows: Any, after: Any, left: Any, right: Any) -> None:
    """Adds a random operation on two operands, as the row that follows `after`."""
    for row in range(rows, after + 1, -1):
        for column in range(4):
            entry = program[row - 1, column]
            program[row, column] = entry + (column in (_LEFT, _RIGHT) and entry > after)
    code = setting.codes[random_below(setting.random, len(setting.codes))]
    exchanged = random_below(setting.random, 4) == 0 and not (SHL <= code <= ASHR and right == _THE_CONSTANT)
    program[after + 1, _CODE] = code
    program[after + 1, _LEFT] = right if exchanged else left
    program[after + 1, _RIGHT] = left if exchanged else right
    program[after + 1, _BITS] = _draw_constant(setting, code, -random_below(setting.random, 2))


@inner_kernel
def _redirect(setting: _Setting, program: Any, rows: Any, old: Any, new: Any) -> None:
    """Makes most of the later uses of one row use another."""
    for row in range(max(old, new) + 1, rows):
        for column in (_LEFT, _RIGHT):
            if program[row, column] == old and random_below(setting.random, 8):
                program[row, column] = new


@inner_kernel
def _mutate(setting: _Setting, program: Any, rows: Any) -> Any:
    """Changes the program, and gives its new number of rows."""
    random = setting.random
    kind = random_below(random, 10)
    row = setting.givens + random_below(random, rows - setting.givens)
    if kind < 1:
        program[row, _CODE] = setting.codes[random_below(random, len(setting.codes))]
    elif kind < 3:
        program[row, _LEFT + random_below(random, 2)] = random_below(random, row + 1) - 1
    elif kind < 5:
        program[row, _BITS] = _draw_constant(setting, program[row, _CODE], program[row, _BITS])
    elif kind < 6:
        operand = program[row, _LEFT + random_below(random, 2)]
        if row == rows - 1 and operand >= setting.givens:
            return operand + 1
        _redirect(setting, program, rows, row, operand)
    else:
        # A value is replaced by an operation on it, whose other operand may be one or two new instructions too.
        value = rows - 1 - random_below(random, rows)
        last = max(value, setting.givens - 1)
        other = value if random_below(random, 2) else random_below(random, last + 1)
        extra = min(kind - 6, 2) if kind < 9 else 1
        if not extra and random_below(random, 2):
            other = _THE_CONSTANT
        for _ in range(extra):
            operand = _THE_CONSTANT if random_below(random, 4) else random_below(random, last + 1)
            _insert(setting, program, rows, last, other, operand)
            rows += 1
            last += 1
            other = last
        _insert(setting, program, rows, last, value, other)
        rows += 1
        _redirect(setting, program, rows, value, last + 1)
    return rows


@inner_kernel
def _drop_unused(setting: _Setting, program: Any, rows: Any) -> Any:
    """Removes the instructions that the last does not need, and gives the new number of rows."""
    # Row r has bit r + 1 here, so that the constant has bit 0.
    used = mask_of(setting.givens + 1) | ONE << uint64(rows)
    for row in range(rows - 1, setting.givens - 1, -1):
        if used >> uint64(row + 1) & ONE:
            used |= ONE << uint64(program[row, _LEFT] + 1) | ONE << uint64(program[row, _RIGHT] + 1)
    kept = setting.givens
    for row in range(setting.givens, rows):
        if used >> uint64(row + 1) & ONE:
            for column in range(4):
                entry = program[row, column]
                is_operand = column in (_LEFT, _RIGHT)
                program[kept, column] = count_ones(used & mask_of(entry + 2)) - 2 if is_operand else entry
            kept += 1
    return kept


@inner_kernel
def _error(setting: _Setting, program: Any, rows: Any, values: Any, goal: Any) -> Any:
    """How far the program is from the goal, or -1 if it is invalid. The last row of `values` is for constants."""
    for row in range(setting.givens, rows):
        left = program[row, _LEFT]
        right = program[row, _RIGHT]
        if _THE_CONSTANT in (left, right):
            for case in range(len(goal)):
                values[-1, case] = uint64(program[row, _BITS])
        if not fill(program[row, _CODE], values[left], values[right], setting.width, setting.width, values[row]):
            return -1
    mask = mask_of(setting.goal_width)
    results = values[rows - 1]
    error = int64(0)
    if setting.by_difference:
        for case in range(len(goal)):
            distance = min((results[case] - goal[case]) & mask, (goal[case] - results[case]) & mask)
            error += 64 - int64(leading_zeros(distance))
    else:
        for case in range(len(goal)):
            error += count_ones((results[case] ^ goal[case]) & mask)
    return error


@inline_kernel
def _copy(source: Any, target: Any, rows: Any) -> None:
    for row in range(rows):
        for column in range(4):
            target[row, column] = source[row, column]


@kernel
def _walk(setting: _Setting, programs: Any, values: Any, goal: Any) -> Any:
    """Runs a Metropolis chain from the first of three programs. The best that it meets is left as the third."""
    current, proposal, best = programs[0], programs[1], programs[2]
    rows = best_rows = setting.givens + 1
    energy = best_energy = np.inf
    for _ in range(_PROPOSALS):
        _copy(current, proposal, rows)
        proposed_rows = _drop_unused(setting, proposal, _mutate(setting, proposal, rows))
        if proposed_rows > setting.most_rows:
            continue
        error = _error(setting, proposal, proposed_rows, values, goal)
        # A correct program counts for less than any wrong one.
        proposed_energy = error + setting.instruction_penalty * (proposed_rows - (error == 0) * _MOST_INSTRUCTIONS)
        uniform = (random_bits(setting.random) | ONE) / 2.0**64
        if error >= 0 and proposed_energy < energy - setting.temperature * np.log(uniform):
            current, proposal = proposal, current
            rows = proposed_rows
            energy = proposed_energy
            if energy < best_energy:
                _copy(current, best, rows)
                best_rows = rows
                best_energy = energy
    return best_rows


def anneal(
    builder: Builder,
    givens: list[int],
    inputs: Inputs,
    goal: NDArray[uint64],
    goal_width: int,
    vocabulary: Vocabulary,
    most_instructions: int,
    random: np.random.Generator,
) -> int:
    """Adds to the builder the program over the `givens`, all of one width, whose low bits came nearest to the goal."""
    width = builder.width(givens[0])
    most_rows = len(givens) + min(most_instructions + 2, _MOST_INSTRUCTIONS)
    operations = [*_USUAL_OPERATIONS, *(name for name in vocabulary.operations if name in ARITHMETIC)]
    temperature = 2 ** random.uniform(0, 4)
    setting = _Setting(
        givens=len(givens),
        width=width,
        goal_width=goal_width,
        most_rows=most_rows,
        codes=np.array([OPERATIONS.index(name) for name in operations]),
        constants=np.array([1, all_ones(width), *(value for value, _ in vocabulary.constants)], uint64),
        temperature=temperature,
        instruction_penalty=temperature * random.uniform(0.3, 1.5),
        by_difference=bool(random.random() < 0.25),
        random=random_state(random),
    )
    traced: list[NDArray[uint64]] = []
    evaluate_nodes(builder.nodes, inputs, traced)
    values = np.zeros((most_rows + 1, len(goal)), uint64)
    values[: len(givens)] = [traced[node] for node in givens]
    programs = np.zeros((3, most_rows + 3, 4), int64)
    programs[:, len(givens)] = ADD, 0, _THE_CONSTANT, ZERO
    rows = _walk(setting, programs, values, goal)
    nodes = list(givens)
    for code, left, right, bits in programs[2, len(givens) : rows].tolist():
        operands = [builder.constant(bits, width) if row == _THE_CONSTANT else nodes[row] for row in (left, right)]
        nodes.append(builder.apply(OPERATIONS[code], *operands))
    return nodes[-1]
