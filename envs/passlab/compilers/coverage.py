"""Makes a module note which of its basic blocks run. It needs only LLVM's C API, so it serves every version.

Each block sets its own byte of the array `REACHED`. `measure.execution` defines that array when it links the program.
"""

import ctypes
from ctypes import c_char_p, c_int, c_uint, c_ulonglong, c_void_p
from functools import partial

from passlab.compilers.bindings import binder, members_of
from passlab.compilers.modules import PassError

REACHED = "__passlab_reached"
# Numbers of the C API's LLVMOpcode: phi and landingpad, which must stay first in a block.
_LEADING_OPCODES = (44, 59)
_AVAILABLE_EXTERNALLY = 1


def require_runnable(has_main: bool, triple: str) -> None:
    """Raises PassError unless a module is a whole program for this machine."""
    if not has_main:
        raise PassError("it has no main")
    if triple and not (triple.startswith("x86_64") and "linux" in triple):
        raise PassError(f"it is for {triple}")


def instrument(library: ctypes.CDLL, module: int) -> list[int]:
    """Instruments the module in place, and gives the instruction count of each block in the order of their bytes."""
    bind = binder(library)
    members = partial(members_of, library)
    context = bind("LLVMGetModuleContext", c_void_p, c_void_p)(module)
    integer_type = bind("LLVMIntTypeInContext", c_void_p, c_void_p, c_uint)
    constant = bind("LLVMConstInt", c_void_p, c_void_p, c_ulonglong, c_int)
    opcode = bind("LLVMGetInstructionOpcode", c_int, c_void_p)
    linkage = bind("LLVMGetLinkage", c_int, c_void_p)
    position_before = bind("LLVMPositionBuilderBefore", None, c_void_p, c_void_p)
    element = bind("LLVMBuildGEP2", c_void_p, c_void_p, c_void_p, c_void_p, c_void_p, c_uint, c_char_p)
    store = bind("LLVMBuildStore", c_void_p, c_void_p, c_void_p, c_void_p)
    byte = integer_type(context, 8)
    reached = bind("LLVMAddGlobal", c_void_p, c_void_p, c_void_p, c_char_p)(module, byte, REACHED.encode())
    builder = bind("LLVMCreateBuilderInContext", c_void_p, c_void_p)(context)
    sizes: list[int] = []
    for function in members("Function", module):
        if linkage(function) == _AVAILABLE_EXTERNALLY:  # no code is generated for it
            continue
        for block in members("BasicBlock", function):
            instructions = list(members("Instruction", block))
            position_before(builder, next(each for each in instructions if opcode(each) not in _LEADING_OPCODES))
            index = (c_void_p * 1)(constant(integer_type(context, 64), len(sizes), False))
            store(builder, constant(byte, 1, False), element(builder, byte, reached, index, 1, b""))
            sizes.append(len(instructions))
    bind("LLVMDisposeBuilder", None, c_void_p)(builder)
    return sizes
