"""Gives an optimised module back what a user's build needs, and what CompilerGym's way of loading took from it."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_ulonglong, c_void_p

from passlab.compilers.llvm10 import library as llvm

ModuleFlags = tuple[tuple[int, bytes, int], ...]
"""The merging behaviour, the key and the value of each integer flag, such as that for -fcf-protection."""

_DEBUG_FLAGS = (b"Dwarf Version", b"Debug Info Version")
_GLOBAL_BITS = 32  # offsetof(GlobalValue, Linkage)
_DSO_LOCAL = 1 << 14

_copy_flags = llvm.bind("LLVMCopyModuleFlagsMetadata", c_void_p, c_void_p, POINTER(c_size_t))
_dispose_flags = llvm.bind("LLVMDisposeModuleFlagsMetadata", None, c_void_p)
_flag_behaviour = llvm.bind("LLVMModuleFlagEntriesGetFlagBehavior", c_int, c_void_p, c_uint)
_flag_key = llvm.bind("LLVMModuleFlagEntriesGetKey", c_void_p, c_void_p, c_uint, POINTER(c_size_t))
_flag_value = llvm.bind("LLVMModuleFlagEntriesGetMetadata", c_void_p, c_void_p, c_uint)
_add_flag = llvm.bind("LLVMAddModuleFlag", None, c_void_p, c_int, c_char_p, c_size_t, c_void_p)
_as_value = llvm.bind("LLVMMetadataAsValue", c_void_p, c_void_p, c_void_p)
_as_metadata = llvm.bind("LLVMValueAsMetadata", c_void_p, c_void_p)
_is_string = llvm.bind("LLVMIsAMDString", c_void_p, c_void_p)
_is_integer = llvm.bind("LLVMIsAConstantInt", c_void_p, c_void_p)
_operand_count = llvm.bind("LLVMGetNumOperands", c_int, c_void_p)
_integer_value = llvm.bind("LLVMConstIntGetZExtValue", c_ulonglong, c_void_p)
_integer = llvm.bind("LLVMConstInt", c_void_p, c_void_p, c_ulonglong, c_int)
_integer_type = llvm.bind("LLVMInt32TypeInContext", c_void_p, c_void_p)
_visibility = llvm.bind("LLVMGetVisibility", c_int, c_void_p)


def read_flags(module: int) -> ModuleFlags:
    count = c_size_t()
    length = c_size_t()
    entries = _copy_flags(module, count)
    flags = []
    for index in range(count.value):
        key = ctypes.string_at(_flag_key(entries, index, length), length.value)
        wrapped = _as_value(llvm.module_context(module), _flag_value(entries, index))
        if key in _DEBUG_FLAGS or _is_string(wrapped) or _operand_count(wrapped) != 1:
            continue
        if value := _is_integer(llvm.operand(wrapped, 0)):
            flags.append((_flag_behaviour(entries, index), key, _integer_value(value)))
    _dispose_flags(entries)
    return tuple(flags)


def _allow_any_image(module: int) -> None:
    """Clang 10 assumes by default that every symbol ends up in one executable at a fixed address."""
    for kind in ("Function", "Global", "GlobalAlias"):
        for value in llvm.members(kind, module):
            if llvm.linkage(value) not in (llvm.INTERNAL, llvm.PRIVATE) and not _visibility(value):
                ctypes.c_uint32.from_address(value + _GLOBAL_BITS).value &= ~_DSO_LOCAL


def make_linkable(module: int, flags: ModuleFlags) -> None:
    """Restores the flags. Unless they chose -fPIC or -fPIE, the module can then be linked into any kind of image."""
    integer_type = _integer_type(llvm.module_context(module))
    for behaviour, key, value in flags:
        _add_flag(module, behaviour, key, len(key), _as_metadata(_integer(integer_type, value, False)))
    if b"linux" in llvm.module_triple(module) and all(key != b"PIC Level" for _, key, _ in flags):
        _allow_any_image(module)
