"""Lists a module's objects for `ir_graph`. It needs only LLVM's C API, so one compiled kernel serves every version."""

import ctypes
import functools
from collections import namedtuple
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from passlab.compilers.ir_graph import C_OPCODES, IrGraph, Listing, Table, build_graph
from passlab.compilers.kernels import inlined_kernel, kernel

_SYMBOLS = """
    GetFirstFunction GetNextFunction GetFirstParam GetNextParam GetFirstBasicBlock GetNextBasicBlock GetFirstInstruction
    GetNextInstruction GetInstructionOpcode GetNumOperands GetOperand GetNumSuccessors GetSuccessor GetSwitchCaseValue
    IsAConstant IsAFunction IsAInstruction IsAArgument TypeOf GetTypeKind GetIntTypeWidth
    """.split()  # noqa: SIM905
# Numba freezes a named tuple of integers into the code. These are places in the array of the functions' addresses.
Api: Any = namedtuple("Api", _SYMBOLS)(*range(len(_SYMBOLS)))
_FIELD_COUNTS = (2, 2, 4, 5, 3, 2)
"""For each table of a `Listing`."""
_FUNCTIONS, _ARGUMENTS, _INSTRUCTIONS, _OPERANDS, _SUCCESSORS, _CALLS = range(len(_FIELD_COUNTS))
_CALL_OPCODES = (C_OPCODES.index("Call"), C_OPCODES.index("Invoke"))
_SWITCH = C_OPCODES.index("Switch")
_INTEGER_TYPE = 8


def _type_call(context: Any, function: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        pointer = builder.inttoptr(arguments[0], ir.FunctionType(word, [word, word]).as_pointer())
        return builder.call(pointer, arguments[1:])

    return types.int64(types.int64, types.int64, types.int64), generate


_call = intrinsic(_type_call)
"""Calls the C function at an address with two words. One that takes only the first ignores the second."""


@inlined_kernel
def _object(api: Table, function: int, argument: int) -> int:
    return int(_call(api[function], argument, 0))


@inlined_kernel
def _number(api: Table, function: int, argument: int) -> int:
    return _object(api, function, argument) & 0xFFFFFFFF


@inlined_kernel
def _add(tables: Table, counts: Table, table: int, fields: tuple[int, ...]) -> None:
    """An object is counted even if it does not fit, so that the caller learns how much room is needed."""
    if counts[table] < tables.shape[2]:
        for index in range(len(fields)):
            tables[table, index, counts[table]] = fields[index]
    counts[table] += 1


@inlined_kernel
def _add_operand(api: Table, tables: Table, counts: Table, value: int, position: int) -> None:
    """Blocks, metadata and inline assembly are not data, and are left out."""
    is_variable = _object(api, Api.IsAInstruction, value) != 0 or _object(api, Api.IsAArgument, value) != 0
    if is_variable or _object(api, Api.IsAConstant, value):
        type_ = _object(api, Api.TypeOf, value)
        code = _number(api, Api.GetTypeKind, type_)
        if code == _INTEGER_TYPE:
            code = -_number(api, Api.GetIntTypeWidth, type_)
        _add(tables, counts, _OPERANDS, (value, code, counts[_INSTRUCTIONS], position, 0 if is_variable else 1))


@inlined_kernel
def _add_operands(api: Table, tables: Table, counts: Table, instruction: int, opcode: int) -> None:
    operands = _number(api, Api.GetNumOperands, instruction)
    # Since LLVM 22 a switch keeps its case values apart. They get the positions that they had as operands.
    cases = operands - 2 if opcode == _SWITCH and api[Api.GetSwitchCaseValue] else 0
    for position in range(operands + cases):
        if not cases or position == 0:
            value = _call(api[Api.GetOperand], instruction, position)
        elif position % 2 == 0:
            value = _call(api[Api.GetSwitchCaseValue], instruction, position // 2)
        else:
            continue
        if opcode in _CALL_OPCODES and position == operands - 1 and _object(api, Api.IsAFunction, value):
            _add(tables, counts, _CALLS, (value, counts[_INSTRUCTIONS]))
        else:
            _add_operand(api, tables, counts, value, position)


@inlined_kernel
def _add_block(api: Table, tables: Table, counts: Table, block: int, block_number: int) -> None:
    last = 0
    instruction = _object(api, Api.GetFirstInstruction, block)
    while instruction:
        opcode = _number(api, Api.GetInstructionOpcode, instruction)
        _add_operands(api, tables, counts, instruction, opcode)
        _add(tables, counts, _INSTRUCTIONS, (instruction, counts[_FUNCTIONS] - 1, block_number, opcode))
        last = instruction
        instruction = _object(api, Api.GetNextInstruction, instruction)
    for position in range(_number(api, Api.GetNumSuccessors, last)):
        target = _object(api, Api.GetFirstInstruction, _call(api[Api.GetSuccessor], last, position))
        _add(tables, counts, _SUCCESSORS, (target, counts[_INSTRUCTIONS] - 1, position))


@kernel
def _add_module(api: Table, tables: Table, counts: Table, module: int) -> None:
    block_number = 0
    function = _object(api, Api.GetFirstFunction, module)
    while function:
        _add(tables, counts, _FUNCTIONS, (function, counts[_INSTRUCTIONS]))
        argument = _object(api, Api.GetFirstParam, function)
        while argument:
            _add(tables, counts, _ARGUMENTS, (argument, counts[_FUNCTIONS] - 1))
            argument = _object(api, Api.GetNextParam, argument)
        block = _object(api, Api.GetFirstBasicBlock, function)
        while block:
            _add_block(api, tables, counts, block, block_number)
            block_number += 1
            block = _object(api, Api.GetNextBasicBlock, block)
        function = _object(api, Api.GetNextFunction, function)


@functools.cache
def _addresses(library: ctypes.CDLL) -> Table:
    """A function that this LLVM lacks has the address 0."""
    functions = [getattr(library, f"LLVM{name}", 0) for name in _SYMBOLS]
    return np.array([ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions])


def graph_of(library: ctypes.CDLL, module: int, room: int = 1 << 14) -> IrGraph:
    """`room` is a guess at the length of the longest table. If that is too low, the module is walked again."""
    tables = np.empty((len(_FIELD_COUNTS), max(_FIELD_COUNTS), room), np.int64)
    counts = np.zeros(len(_FIELD_COUNTS), np.int64)
    _add_module(_addresses(library), tables, counts, module)
    if counts.max() > room:
        return graph_of(library, module, int(counts.max()))
    filled = (table[:fields, :count] for table, fields, count in zip(tables, _FIELD_COUNTS, counts, strict=True))
    return build_graph(Listing(*filled))
