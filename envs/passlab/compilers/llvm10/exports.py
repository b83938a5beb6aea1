"""Gives an optimised module back what a user's build needs, and what CompilerGym's way of loading took from it."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_uint, c_ulonglong, c_void_p

from passlab.compilers.llvm10 import library as llvm
from passlab.compilers.symbols import Linkage

ModuleFlags = tuple[tuple[int, bytes, int], ...]
"""The merging behaviour, the key and the value of each integer flag, such as that for -fcf-protection."""

_FLAGS = b"llvm.module.flags"
_DEBUG_FLAGS = (b"Dwarf Version", b"Debug Info Version")
_GLOBAL_BITS = 32  # offsetof(GlobalValue, Linkage)
_DSO_LOCAL = 1 << 14

# The C API's own functions for module flags abort on the behaviour `Max`, which -fPIC's flag has.
_flag_count = llvm.bind("LLVMGetNamedMetadataNumOperands", c_uint, c_void_p, c_char_p)
_get_flags = llvm.bind("LLVMGetNamedMetadataOperands", None, c_void_p, c_char_p, c_void_p)
_add_flag = llvm.bind("LLVMAddNamedMetadataOperand", None, c_void_p, c_char_p, c_void_p)
_string_bytes = llvm.bind("LLVMGetMDString", c_void_p, c_void_p, POINTER(c_uint))
_string = llvm.bind("LLVMMDStringInContext", c_void_p, c_void_p, c_char_p, c_uint)
_node = llvm.bind("LLVMMDNodeInContext", c_void_p, c_void_p, c_void_p, c_uint)
_operand_count = llvm.bind("LLVMGetNumOperands", c_int, c_void_p)
_is_integer = llvm.bind("LLVMIsAConstantInt", c_void_p, c_void_p)
_integer_value = llvm.bind("LLVMConstIntGetZExtValue", c_ulonglong, c_void_p)
_integer = llvm.bind("LLVMConstInt", c_void_p, c_void_p, c_ulonglong, c_int)
_integer_type = llvm.bind("LLVMInt32TypeInContext", c_void_p, c_void_p)
_visibility = llvm.bind("LLVMGetVisibility", c_int, c_void_p)


def read_flags(module: int) -> ModuleFlags:
    nodes = (c_void_p * _flag_count(module, _FLAGS))()
    _get_flags(module, _FLAGS, nodes)
    flags = []
    for node in nodes:
        if _operand_count(node) != 3:  # in a malformed module, whose flags CompilerGym ignores too
            continue
        behaviour, name, value = (llvm.operand(node, index) for index in range(3))
        length = c_uint()
        key = ctypes.string_at(_string_bytes(name, length), length.value)
        if key not in _DEBUG_FLAGS and _is_integer(behaviour) and _is_integer(value):
            flags.append((_integer_value(behaviour), key, _integer_value(value)))
    return tuple(flags)


def _allow_any_image(module: int) -> None:
    """Clang 10 assumes by default that every symbol ends up in one executable at a fixed address."""
    for kind in ("Function", "Global", "GlobalAlias"):
        for value in llvm.members(kind, module):
            if llvm.linkage(value) not in (Linkage.INTERNAL, Linkage.PRIVATE) and not _visibility(value):
                ctypes.c_uint32.from_address(value + _GLOBAL_BITS).value &= ~_DSO_LOCAL


def make_linkable(module: int, flags: ModuleFlags) -> None:
    """Restores the flags. Unless they chose -fPIC or -fPIE, the module can then be linked into any kind of image."""
    context = llvm.module_context(module)
    integer_type = _integer_type(context)
    for behaviour, key, value in flags:
        parts = (
            _integer(integer_type, behaviour, False),
            _string(context, key, len(key)),
            _integer(integer_type, value, False),
        )
        _add_flag(module, _FLAGS, _node(context, (c_void_p * 3)(*parts), 3))
    if b"linux" in llvm.module_triple(module) and all(key != b"PIC Level" for _, key, _ in flags):
        _allow_any_image(module)
