"""The one definition of the Autophase and InstCount features, as a Numba kernel that walks any LLVM's module."""

from collections import namedtuple
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from passlab.compilers import features
from passlab.compilers.features import AUTOPHASE_NAMES, OPCODES, Features
from passlab.compilers.kernels import inlined_kernel

# Numba freezes a named tuple of integers into the code.
Autophase: Any = namedtuple("Autophase", AUTOPHASE_NAMES)(*range(len(AUTOPHASE_NAMES)))
Op: Any = namedtuple("Op", OPCODES)(*range(1, len(OPCODES) + 1))

_INSTRUCTIONS = features.INSTRUCTIONS
_BLOCKS = _INSTRUCTIONS + 1
_FUNCTIONS = _INSTRUCTIONS + 2
_BY_OPCODE = _FUNCTIONS  # An opcode's count lies at this index plus the opcode.
# Autophase repeats some of InstCount's counts. These are pairs of its index and the opcode.
_REPEATED = np.array(
    [(AUTOPHASE_NAMES.index(f"Num{op}Inst"), n) for n, op in enumerate(OPCODES, 1) if f"Num{op}Inst" in AUTOPHASE_NAMES]
)
_MEMORY = (Op.GetElementPtr, Op.Load, Op.Store, Op.Call, Op.Invoke, Op.Alloca)
_CASTS = range(Op.Trunc, Op.AddrSpaceCast + 1)
_UNARY = (*_CASTS, Op.FNeg, Op.Alloca, Op.Load, Op.VAArg, Op.ExtractValue, Op.Freeze)


class Accessors(Protocol):
    """A Python module of Numba kernels that read one LLVM's objects. Objects are addresses, and a list ends with 0."""

    # What `kind` gives for a function, a basic block and an integer constant.
    FUNCTION: int
    BLOCK: int
    INTEGER: int

    def first_function(self, module: int) -> int: ...

    def next_function(self, function: int, module: int) -> int: ...

    def first_block(self, function: int) -> int: ...

    def next_block(self, block: int, function: int) -> int: ...

    def first_instruction(self, block: int) -> int: ...

    def next_instruction(self, instruction: int, block: int) -> int: ...

    def first_use(self, value: int) -> int: ...

    def next_use(self, use: int) -> int: ...

    def is_used_by_instruction(self, use: int) -> bool: ...

    def opcode(self, instruction: int) -> int:
        """The opcode as `Op` numbers it."""

    def operand_count(self, instruction: int) -> int: ...

    def operand(self, instruction: int, index: int) -> int: ...

    def case_count(self, switch: int) -> int:
        """The number of a switch's case values that are not among its operands."""

    def case_value(self, switch: int, index: int) -> int: ...

    def kind(self, value: int) -> int: ...

    def is_constant_kind(self, kind: int) -> bool: ...

    def has_integer_type(self, value: int) -> bool: ...

    def integer_width(self, constant: int) -> int: ...

    def is_zero(self, constant: int) -> bool: ...

    def is_one(self, constant: int) -> bool: ...


@inlined_kernel
def _count_shape(predecessors: int, successors: int, out: Features) -> None:
    out[Autophase.NumEdges] += successors
    out[Autophase.oneSuccessor] += successors == 1
    out[Autophase.twoSuccessor] += successors == 2
    out[Autophase.onePred] += predecessors == 1
    out[Autophase.twoPred] += predecessors == 2
    out[Autophase.morePreds] += predecessors > 2
    out[Autophase.onePredOneSuc] += predecessors == 1 and successors == 1
    out[Autophase.onePredTwoSuc] += predecessors == 1 and successors == 2
    out[Autophase.twoPredOneSuc] += predecessors == 2 and successors == 1
    out[Autophase.twoEach] += predecessors == 2 and successors == 2


@inlined_kernel
def _count_contents(instructions: int, phis: int, phi_operands: int, out: Features) -> None:
    out[_INSTRUCTIONS] += instructions
    out[_BLOCKS] += 1
    out[Autophase.BlockLow] += instructions < 15
    out[Autophase.BlockMid] += 15 <= instructions <= 500
    out[Autophase.BeginPhi] += phis > 0
    out[Autophase.BBNoPhi] += phis == 0
    out[Autophase.BB03Phi] += 1 <= phis <= 3
    out[Autophase.BBHiPhi] += phis > 3
    out[Autophase.ArgsPhi] += phi_operands
    out[Autophase.BBNumArgsLo] += 1 <= phi_operands <= 5
    out[Autophase.BBNumArgsHi] += phi_operands > 5


@inlined_kernel
def _derive_totals(out: Features) -> None:
    for row in range(len(_REPEATED)):
        out[_REPEATED[row, 0]] = out[_BY_OPCODE + _REPEATED[row, 1]]
    for opcode in _MEMORY:
        out[Autophase.TotalMemInst] += out[_BY_OPCODE + opcode]
    for opcode in _UNARY:
        out[Autophase.testUnary] += out[_BY_OPCODE + opcode]
    out[Autophase.BranchCount] = out[Autophase.NumBrInst]
    out[Autophase.TotalInsts] = out[_INSTRUCTIONS]
    out[Autophase.TotalBlocks] = out[_BLOCKS]
    out[Autophase.TotalFuncs] = out[_FUNCTIONS]


def _instruction_counter(llvm: Accessors) -> Callable[[int, int, Features], None]:
    @inlined_kernel
    def count_integer(constant: int, out: Features) -> None:
        width = llvm.integer_width(constant)
        out[Autophase.const32Bit] += width == 32
        out[Autophase.const64Bit] += width == 64
        out[Autophase.numConstZeroes] += llvm.is_zero(constant)
        out[Autophase.numConstOnes] += llvm.is_one(constant)

    @inlined_kernel
    def count_instruction(instruction: int, opcode: int, out: Features) -> None:
        operands = llvm.operand_count(instruction)
        has_constant = False
        for index in range(operands):
            value = llvm.operand(instruction, index)
            kind = llvm.kind(value)
            has_constant |= llvm.is_constant_kind(kind)
            if kind == llvm.INTEGER:
                count_integer(value, out)
        out[_BY_OPCODE + opcode] += 1
        if opcode == Op.Br:
            out[Autophase.UncondBranches] += operands == 1
        elif opcode == Op.Switch:
            for index in range(llvm.case_count(instruction)):
                count_integer(llvm.case_value(instruction, index), out)
        elif opcode == Op.Call:
            is_direct = llvm.kind(llvm.operand(instruction, operands - 1)) == llvm.FUNCTION
            out[Autophase.returnInt] += is_direct and llvm.has_integer_type(instruction)
        elif Op.Add <= opcode <= Op.Xor:
            out[Autophase.binaryConstArg] += has_constant

    return count_instruction


def _edge_counter(llvm: Accessors) -> Callable[[int, int, Features], None]:
    @inlined_kernel
    def predecessors(block: int) -> int:
        """The edges into a block, counted up to three, since no feature tells more apart."""
        edges = 0
        use = llvm.first_use(block)
        while use and edges < 3:
            edges += llvm.is_used_by_instruction(use)  # The only other user of a block is its address.
            use = llvm.next_use(use)
        return edges

    @inlined_kernel
    def count_edges(block: int, terminator: int, out: Features) -> None:
        operands = llvm.operand_count(terminator)
        successors = 0
        shared_successors = 0
        for index in range(operands):
            target = llvm.operand(terminator, index)
            if llvm.kind(target) == llvm.BLOCK:
                successors += 1
                shared_successors += operands > 1 and predecessors(target) > 1
        if successors > 1:
            out[Autophase.CriticalCount] += shared_successors
        _count_shape(predecessors(block), successors, out)

    return count_edges


def module_counter(llvm: Accessors) -> Callable[[int, Features], None]:
    """A kernel that takes a module's address and an array of zeros, and fills the array with the features.

    Each LLVM calls it from a cached kernel of its own, so that it is compiled only once on a machine.
    """
    count_instruction = _instruction_counter(llvm)
    count_edges = _edge_counter(llvm)

    @inlined_kernel
    def count_block(block: int, out: Features) -> None:
        instructions = 0
        phis = 0
        phi_operands = 0
        last = 0
        instruction = llvm.first_instruction(block)
        while instruction:
            opcode = llvm.opcode(instruction)
            count_instruction(instruction, opcode, out)
            instructions += 1
            if opcode == Op.PHI:
                phis += 1
                phi_operands += llvm.operand_count(instruction)
            last = instruction
            instruction = llvm.next_instruction(instruction, block)
        if last:
            count_edges(block, last, out)
        _count_contents(instructions, phis, phi_operands, out)

    @inlined_kernel
    def count_module(module: int, out: Features) -> None:
        function = llvm.first_function(module)
        while function:
            out[_FUNCTIONS] += 1
            block = llvm.first_block(function)
            while block:
                count_block(block, out)
                block = llvm.next_block(block, function)
            function = llvm.next_function(function, module)
        _derive_totals(out)

    return count_module
