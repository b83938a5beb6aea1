"""Catches NewGVN's miscompilations by a second opinion.

NewGVN starts from the guess that a loop runs only once, and corrects the guess as it learns more. In LLVM 10 its
"phi of ops" step can miss the correction, and then folds a live condition to a constant or deletes a whole loop. So the
pass is also run on a copy with that step switched off, and the two results are compared.
"""

from collections.abc import Iterator, Set
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from passlab.compilers.feature_counter import Op
from passlab.compilers.kernels import kernel
from passlab.compilers.llvm10 import control_flow
from passlab.compilers.llvm10 import library as llvm
from passlab.compilers.llvm10 import memory as m
from passlab.compilers.llvm10.memory import word
from passlab.compilers.passes import actions_of

NEWGVN, *_ = actions_of(["-newgvn"])
# Trusted passes that fold the branches that a correct phi of ops folds, and remove the code that is then dead.
_CLEAN_UP = actions_of(["-jump-threading", "-correlated-propagation", "-instcombine", "-simplifycfg"])
_DIGEST, _CONSTANT_BRANCHES, _EFFECTS = range(3)
"""The columns of a module's summary, which has a row for each function."""
_MULTIPLIER = -0x61C8864680B583EB

_phi_of_ops = llvm.boolean_option(b"enable-phi-of-ops")


@kernel
def _summarise_instruction(instruction: int, row: NDArray[np.int64]) -> None:
    opcode = m.kind(instruction) - m.INSTRUCTION
    digest = row[_DIGEST] * _MULTIPLIER + opcode
    if opcode != Op.PHI:  # whose operands are in an order that differs between a module and its copy
        for index in range(m.operand_count(instruction)):
            value = m.operand(instruction, index)
            digest += word(m.integer_words(value)) * _MULTIPLIER if m.kind(value) == m.INTEGER else m.kind(value)
    row[_DIGEST] = digest
    if opcode == Op.Br and m.operand_count(instruction) == 3:
        row[_CONSTANT_BRANCHES] += m.kind(m.operand(instruction, 0)) == m.INTEGER
    row[_EFFECTS] += opcode in (Op.Store, Op.Call, Op.Invoke, Op.Load, Op.FAdd, Op.FSub, Op.FMul, Op.FDiv)


@kernel
def _fill_summary(module: int, summary: NDArray[np.int64]) -> int:
    """Fills as many rows as there are, and gives the number of functions."""
    count = 0
    function = m.first(module, m.FUNCTIONS)
    while function:
        block = m.first(function, m.BLOCKS) if count < len(summary) else 0
        while block:
            instruction = m.first(block, m.INSTRUCTIONS)
            while instruction:
                _summarise_instruction(instruction, summary[count])
                instruction = m.following(instruction, block, m.INSTRUCTIONS)
            block = m.following(block, function, m.BLOCKS)
        count += 1
        function = m.following(function, module, m.FUNCTIONS)
    return count


def _summary(module: int) -> NDArray[np.int64]:
    functions = _fill_summary(module, np.zeros((0, 3), np.int64))
    summary = np.zeros((functions, 3), np.int64)
    _fill_summary(module, summary)
    return summary


@contextmanager
def _copy_of(module: int) -> Iterator[int]:
    copy = llvm.module_clone(module)
    try:
        yield copy
    finally:
        llvm.module_dispose(copy)


def _run(module: int, action: int, rows: list[int]) -> None:
    """Runs a function pass on the functions in these rows of the summary."""
    functions = list(llvm.members("Function", module))
    llvm.run_function_pass(module, action, [functions[row] for row in rows])


def _loses_work(module: int, trusted: int, rows: list[int]) -> list[int]:
    """The `rows` (functions) with fewer loads, stores, calls and float operations in `module` than in `trusted`.

    Both are counted after the clean-up passes, which change `trusted` in place.
    """
    with _copy_of(module) as suspect:
        for action in _CLEAN_UP:
            _run(suspect, action, rows)
            _run(trusted, action, rows)
        fewer = _summary(suspect)[rows, _EFFECTS] < _summary(trusted)[rows, _EFFECTS]
    return [row for row, lost in zip(rows, fewer, strict=True) if lost]


def _suspects(after: NDArray[np.int64], other: NDArray[np.int64], strict: bool) -> NDArray[np.bool_]:
    """For each function, whether NewGVN's result differs from another version of it in a way that counts."""
    if strict:
        return np.not_equal(after[:, _DIGEST], other[:, _DIGEST])
    return np.greater(after[:, _CONSTANT_BRANCHES], other[:, _CONSTANT_BRANCHES])


def run_with_second_opinion(module: int, strict: bool, may_loop: Set[int]) -> str:
    """Runs NewGVN on the module in place. Returns a message if it finds a miscompilation, and otherwise "".

    With `strict`, any difference from the second opinion in a function that has a loop counts. Otherwise the
    difference must be a folded branch that cuts off work which trusted passes keep. `may_loop` holds the address of
    every function that has a loop, and perhaps of others.
    """
    if not may_loop:
        llvm.run_pass(module, NEWGVN)
        return ""
    with _copy_of(module) as trusted:
        before = _summary(module)
        llvm.run_pass(module, NEWGVN)
        after = _summary(module)
        looped = np.array([function in may_loop for function in llvm.members("Function", module)])
        changed = looped & _suspects(after, before, strict)
        if not changed.any():
            return ""
        _phi_of_ops.value = False
        _run(trusted, NEWGVN, np.flatnonzero(changed).tolist())
        _phi_of_ops.value = True
        rows = np.flatnonzero(changed & _suspects(after, _summary(trusted), strict)).tolist()
        functions = list(llvm.members("Function", trusted))
        rows = [row for row in rows if control_flow.has_loop(control_flow.successors(functions[row]))]
        if rows and not strict:
            rows = _loses_work(module, trusted, rows)
        if not rows:
            return ""
        name = llvm.name_of(functions[rows[0]])
    if strict:
        return f"-newgvn changes a loop of {name} through its faulty phi of ops"
    return f"-newgvn miscompiles {name}: its faulty phi of ops deletes code that can run"
