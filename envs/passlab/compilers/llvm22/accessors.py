"""Implements `feature_counter.Accessors` on LLVM 22's C API, which Numba calls without going through Python."""

from typing import Any

import llvmlite.binding
import numpy as np
from numba import types

from passlab.compilers.feature_counter import Op
from passlab.compilers.ir_graph import C_OPCODES
from passlab.compilers.kernels import inlined_kernel
from passlab.compilers.llvm22 import library

# From LLVMValueKind and LLVMTypeKind.
BLOCK = 1
FUNCTION = 5
INTEGER = 18
_ARGUMENT = 0
_NOT_CONSTANTS = (_ARGUMENT, BLOCK, 22, 23, 24)  # The last three are metadata, inline assembly and instructions.
_INTEGER_TYPE = 8
_OPCODES = np.array([getattr(Op, name, 0) for name in C_OPCODES])


def _native(symbol: str, result: Any = types.int64, arguments: int = 1) -> Any:
    """A function of the C API that kernels can call. The prefix keeps it apart from llvmlite's own LLVM."""
    llvmlite.binding.add_symbol(f"passlab_22_{symbol}", library.address(symbol))
    return types.ExternalFunction(f"passlab_22_{symbol}", result(*[types.int64] * arguments))


first_function = _native("LLVMGetFirstFunction")
first_block = _native("LLVMGetFirstBasicBlock")
first_instruction = _native("LLVMGetFirstInstruction")
last_instruction = _native("LLVMGetLastInstruction")
first_use = _native("LLVMGetFirstUse")
next_use = _native("LLVMGetNextUse")
kind = _native("LLVMGetValueKind", types.int32)
operand_count = _native("LLVMGetNumOperands", types.int32)
operand = _native("LLVMGetOperand", arguments=2)
_next_function = _native("LLVMGetNextFunction")
_next_block = _native("LLVMGetNextBasicBlock")
_next_instruction = _native("LLVMGetNextInstruction")
_user = _native("LLVMGetUser")
_as_instruction = _native("LLVMIsAInstruction")
_opcode = _native("LLVMGetInstructionOpcode", types.int32)
_successor_count = _native("LLVMGetNumSuccessors", types.int32)
_case_value = _native("LLVMGetSwitchCaseValue", arguments=2)
_type_of = _native("LLVMTypeOf")
_type_kind = _native("LLVMGetTypeKind", types.int32)
_type_width = _native("LLVMGetIntTypeWidth", types.int32)
_is_null = _native("LLVMIsNull", types.int32)
_low_word = _native("LLVMConstIntGetZExtValue")
_integer = _native("LLVMConstInt", arguments=3)


@inlined_kernel
def next_function(function: int, module: int) -> int:
    return int(_next_function(function))


@inlined_kernel
def next_block(block: int, function: int) -> int:
    return int(_next_block(block))


@inlined_kernel
def next_instruction(instruction: int, block: int) -> int:
    return int(_next_instruction(instruction))


@inlined_kernel
def is_used_by_instruction(use: int) -> bool:
    return bool(_as_instruction(_user(use)))


@inlined_kernel
def opcode(instruction: int) -> int:
    return int(_OPCODES[_opcode(instruction)])


@inlined_kernel
def case_count(switch: int) -> int:
    return int(_successor_count(switch)) - 1


@inlined_kernel
def case_value(switch: int, index: int) -> int:
    """Successor 0 is the default, which has no value."""
    return int(_case_value(switch, index + 1))


@inlined_kernel
def is_constant_kind(kind: int) -> bool:
    return kind not in _NOT_CONSTANTS


@inlined_kernel
def has_integer_type(value: int) -> bool:
    return bool(_type_kind(_type_of(value)) == _INTEGER_TYPE)


@inlined_kernel
def integer_width(constant: int) -> int:
    return int(_type_width(_type_of(constant)))


@inlined_kernel
def is_zero(constant: int) -> bool:
    return bool(_is_null(constant))


@inlined_kernel
def is_one(constant: int) -> bool:
    if integer_width(constant) <= 64:
        return bool(_low_word(constant) == 1)
    # The C API cannot read a wider integer, but equal constants are one object.
    return bool(constant == _integer(_type_of(constant), 1, 0))
