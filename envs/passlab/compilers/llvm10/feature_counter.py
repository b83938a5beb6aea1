"""Counts the Autophase and InstCount features in one walk over a module."""

from collections import namedtuple
from typing import Any

import numpy as np

from passlab.compilers import features
from passlab.compilers.features import AUTOPHASE_NAMES, OPCODES, Features
from passlab.compilers.llvm10 import memory as m
from passlab.compilers.llvm10.memory import kernel, word

# Numba freezes a named tuple of integers into the code.
A: Any = namedtuple("A", AUTOPHASE_NAMES)(*range(len(AUTOPHASE_NAMES)))
Op: Any = namedtuple("Op", OPCODES)(*range(1, len(OPCODES) + 1))
_INSTRUCTIONS = features.INSTRUCTIONS
_BLOCKS, _FUNCTIONS = _INSTRUCTIONS + 1, _INSTRUCTIONS + 2
_BY_OPCODE = _FUNCTIONS  # plus the opcode
# Autophase repeats some of InstCount's counts: pairs of (its index, the opcode).
_REPEATED = np.array(
    [(AUTOPHASE_NAMES.index(f"Num{op}Inst"), n) for n, op in enumerate(OPCODES, 1) if f"Num{op}Inst" in AUTOPHASE_NAMES]
)
_MEMORY = np.array([OPCODES.index(op) + 1 for op in ("GetElementPtr", "Load", "Store", "Call", "Invoke", "Alloca")])
_user = m.native("use_user", 1)


@kernel
def _predecessors(block: int) -> int:
    """Edges into the block, counted up to three, since no feature tells more apart."""
    edges, use = 0, word(block + m.FIRST_USE)
    while use and edges < 3:
        edges += m.kind(_user(use)) > m.INSTRUCTION  # the other possible user is a block address
        use = word(use + m.NEXT_USE)
    return edges


@kernel
def _count_instruction(instruction: int, opcode: int, out: Features) -> None:
    operands, constants = m.operand_count(instruction), 0
    for index in range(operands):
        value = m.operand(instruction, index)
        constants += m.kind(value) <= m.LAST_CONSTANT
        if m.kind(value) == m.INTEGER:
            width, words = m.integer_width(value), m.integer_words(value)
            high = 0
            for offset in range(8, (width + 63) // 64 * 8, 8):
                high |= word(words + offset)
            out[A.const32Bit] += width == 32
            out[A.const64Bit] += width == 64
            out[A.numConstZeroes] += high == 0 and word(words) == 0
            out[A.numConstOnes] += high == 0 and word(words) == 1
    out[_BY_OPCODE + opcode] += 1
    if opcode == Op.Br:
        out[A.UncondBranches] += operands == 1
    elif opcode == Op.Call:
        direct = m.kind(m.operand(instruction, operands - 1)) == m.FUNCTION
        out[A.returnInt] += direct and m.type_kind(word(instruction + m.TYPE)) == m.INTEGER_TYPE
    elif Op.Add <= opcode <= Op.Xor:
        out[A.binaryConstArg] += constants > 0
    elif Op.Trunc <= opcode <= Op.AddrSpaceCast or opcode in (
        Op.FNeg,
        Op.Alloca,
        Op.Load,
        Op.VAArg,
        Op.ExtractValue,
        Op.Freeze,
    ):
        out[A.testUnary] += 1


@kernel
def _count_edges(block: int, terminator: int, out: Features) -> None:
    successors = crowded = 0
    for index in range(m.operand_count(terminator)):
        successors += m.kind(m.operand(terminator, index)) == m.BLOCK
    if successors > 1:
        for index in range(m.operand_count(terminator)):
            target = m.operand(terminator, index)
            crowded += m.kind(target) == m.BLOCK and _predecessors(target) > 1
    predecessors = _predecessors(block)
    out[A.NumEdges] += successors
    out[A.CriticalCount] += crowded
    out[A.oneSuccessor] += successors == 1
    out[A.twoSuccessor] += successors == 2
    out[A.onePred] += predecessors == 1
    out[A.twoPred] += predecessors == 2
    out[A.morePreds] += predecessors > 2
    out[A.onePredOneSuc] += predecessors == 1 and successors == 1
    out[A.onePredTwoSuc] += predecessors == 1 and successors == 2
    out[A.twoPredOneSuc] += predecessors == 2 and successors == 1
    out[A.twoEach] += predecessors == 2 and successors == 2


@kernel
def _count_block(block: int, out: Features) -> None:
    size = phis = incoming = last = 0
    instruction = m.first(block, m.INSTRUCTIONS)
    while instruction:
        opcode = m.kind(instruction) - m.INSTRUCTION
        _count_instruction(instruction, opcode, out)
        if opcode == Op.PHI:
            out[A.BeginPhi] += size == 0
            phis += 1
            incoming += m.operand_count(instruction)
        size += 1
        last, instruction = instruction, m.following(instruction, block, m.INSTRUCTIONS)
    if last:
        _count_edges(block, last, out)
    out[_INSTRUCTIONS] += size
    out[_BLOCKS] += 1
    out[A.ArgsPhi] += incoming
    out[A.BBNoPhi if phis == 0 else A.BB03Phi if phis <= 3 else A.BBHiPhi] += 1
    out[A.BBNumArgsHi] += incoming > 5
    out[A.BBNumArgsLo] += 1 <= incoming <= 5
    out[A.BlockLow] += size < 15
    out[A.BlockMid] += 15 <= size <= 500


@kernel
def _count_module(module: int, out: Features) -> None:
    function = m.first(module, m.FUNCTIONS)
    while function:
        out[_FUNCTIONS] += 1
        block = m.first(function, m.BLOCKS)
        while block:
            _count_block(block, out)
            block = m.following(block, function, m.BLOCKS)
        function = m.following(function, module, m.FUNCTIONS)
    for row in range(len(_REPEATED)):
        out[_REPEATED[row, 0]] = out[_BY_OPCODE + _REPEATED[row, 1]]
    for opcode in _MEMORY:
        out[A.TotalMemInst] += out[_BY_OPCODE + opcode]
    out[A.BranchCount] = out[A.NumBrInst]
    out[A.TotalInsts] = out[_INSTRUCTIONS]
    out[A.TotalBlocks] = out[_BLOCKS]
    out[A.TotalFuncs] = out[_FUNCTIONS]


def count_features(module: int) -> Features:
    out = np.zeros(features.SIZE, np.int32)
    _count_module(module, out)
    return out
