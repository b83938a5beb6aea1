"""Every symbol that passlab takes from libLLVM 22. All of them belong to the C API."""

import ctypes
import os
from ctypes import POINTER, c_char_p, c_int, c_long, c_size_t, c_uint, c_uint64, c_void_p

from passlab.compilers.bindings import binder
from passlab.compilers.llvm22 import installation
from passlab.errors import PasslabError

_P = c_void_p
_OUT = POINTER(c_void_p)
_NEW_NAMESPACE = -1  # LM_ID_NEWLM


def _open_library() -> ctypes.CDLL:
    """Loads libLLVM into a linker namespace of its own.

    In the usual namespace it would share its registries of register allocators and garbage collectors with LLVM 10,
    and it would get whichever libstdc++ NumPy has loaded, which may be too old.
    """
    loader = ctypes.CDLL(None)
    loader.dlmopen.restype = _P
    loader.dlmopen.argtypes = c_long, c_char_p, c_int
    loader.dlerror.restype = c_char_p
    path = installation.library()
    handle = loader.dlmopen(_NEW_NAMESPACE, os.fsencode(path), os.RTLD_LAZY)
    if not handle:
        raise PasslabError(f"cannot load LLVM {installation.VERSION}: {os.fsdecode(loader.dlerror())}")
    return ctypes.CDLL(None, handle=handle)


LIBRARY = _open_library()
_function = binder(LIBRARY)


def address(symbol: str) -> int:
    return ctypes.cast(LIBRARY[symbol], c_void_p).value or 0


DiagnosticHandler = ctypes.CFUNCTYPE(None, _P, _P)

context_create = _function("LLVMContextCreate", _P)
context_dispose = _function("LLVMContextDispose", None, _P)
discard_value_names = _function("LLVMContextSetDiscardValueNames", None, _P, c_int)
set_diagnostic_handler = _function("LLVMContextSetDiagnosticHandler", None, _P, DiagnosticHandler, _P)
metadata_kind = _function("LLVMGetMDKindIDInContext", c_uint, _P, c_char_p, c_uint)
diagnostic_text = _function("LLVMGetDiagInfoDescription", _P, _P)
diagnostic_severity = _function("LLVMGetDiagInfoSeverity", c_int, _P)

buffer_create = _function("LLVMCreateMemoryBufferWithMemoryRangeCopy", _P, c_char_p, c_size_t, c_char_p)
buffer_dispose = _function("LLVMDisposeMemoryBuffer", None, _P)
_buffer_start = _function("LLVMGetBufferStart", _P, _P)
_buffer_size = _function("LLVMGetBufferSize", c_size_t, _P)
_message_dispose = _function("LLVMDisposeMessage", None, _P)
_error_message = _function("LLVMGetErrorMessage", _P, _P)
_error_message_dispose = _function("LLVMDisposeErrorMessage", None, _P)

parse = _function("LLVMParseIRInContext2", c_int, _P, _P, _OUT, _OUT)
verify = _function("LLVMVerifyModule", c_int, _P, c_int, _OUT)
module_text = _function("LLVMPrintModuleToString", _P, _P)
write_bitcode = _function("LLVMWriteBitcodeToMemoryBuffer", _P, _P)
module_triple = _function("LLVMGetTarget", c_char_p, _P)
set_triple = _function("LLVMSetTarget", None, _P, c_char_p)
module_layout = _function("LLVMGetDataLayoutStr", c_char_p, _P)
set_source_name = _function("LLVMSetSourceFileName", None, _P, c_char_p, c_size_t)
module_flag = _function("LLVMGetModuleFlag", _P, _P, c_char_p, c_size_t)
metadata_as_value = _function("LLVMMetadataAsValue", _P, _P, _P)
metadata_string = _function("LLVMGetMDString", _P, _P, POINTER(c_uint))
named_function = _function("LLVMGetNamedFunction", _P, _P, c_char_p)
is_declaration = _function("LLVMIsDeclaration", c_int, _P)
intrinsic_id = _function("LLVMGetIntrinsicID", c_uint, _P)
attribute_kind = _function("LLVMGetEnumAttributeKindForName", c_uint, c_char_p, c_size_t)
attribute_create = _function("LLVMCreateEnumAttribute", _P, _P, c_uint, c_uint64)
attribute_get = _function("LLVMGetEnumAttributeAtIndex", _P, _P, c_int, c_uint)
string_attribute_get = _function("LLVMGetStringAttributeAtIndex", _P, _P, c_int, c_char_p, c_uint)
string_attribute_value = _function("LLVMGetStringAttributeValue", _P, _P, POINTER(c_uint))
attribute_remove = _function("LLVMRemoveEnumAttributeAtIndex", None, _P, c_int, c_uint)
attribute_add = _function("LLVMAddAttributeAtIndex", None, _P, c_int, _P)

run_passes = _function("LLVMRunPasses", _P, _P, c_char_p, _P, _P)
options_create = _function("LLVMCreatePassBuilderOptions", _P)

normalise_triple = _function("LLVMNormalizeTargetTriple", _P, c_char_p)
target_from_triple = _function("LLVMGetTargetFromTriple", c_int, c_char_p, _OUT, _OUT)
machine_options_create = _function("LLVMCreateTargetMachineOptions", _P)
machine_options_dispose = _function("LLVMDisposeTargetMachineOptions", None, _P)
set_machine_level = _function("LLVMTargetMachineOptionsSetCodeGenOptLevel", None, _P, c_int)
set_machine_relocation = _function("LLVMTargetMachineOptionsSetRelocMode", None, _P, c_int)
set_machine_cpu = _function("LLVMTargetMachineOptionsSetCPU", None, _P, c_char_p)
set_machine_features = _function("LLVMTargetMachineOptionsSetFeatures", None, _P, c_char_p)
set_machine_abi = _function("LLVMTargetMachineOptionsSetABI", None, _P, c_char_p)
machine_create = _function("LLVMCreateTargetMachineWithOptions", _P, _P, c_char_p, _P)
machine_layout = _function("LLVMCreateTargetDataLayout", _P, _P)
layout_text = _function("LLVMCopyStringRepOfTargetData", _P, _P)
emit = _function("LLVMTargetMachineEmitToMemoryBuffer", c_int, _P, _P, c_int, _OUT, _OUT)

binary_create = _function("LLVMCreateBinary", _P, _P, _P, _OUT)
binary_dispose = _function("LLVMDisposeBinary", None, _P)
sections_create = _function("LLVMObjectFileCopySectionIterator", _P, _P)
sections_dispose = _function("LLVMDisposeSectionIterator", None, _P)
sections_ended = _function("LLVMObjectFileIsSectionIteratorAtEnd", c_int, _P, _P)
next_section = _function("LLVMMoveToNextSection", None, _P)
section_name = _function("LLVMGetSectionName", c_char_p, _P)
section_size = _function("LLVMGetSectionSize", c_uint64, _P)


def take_message(pointer: int | None) -> str:
    """The text of a string that LLVM allocated, which is then freed."""
    text = ctypes.string_at(pointer).decode(errors="replace") if pointer else ""
    _message_dispose(pointer)
    return text


def take_error(error: int) -> str:
    """The message of an `LLVMErrorRef`, which is then freed."""
    message = _error_message(error)
    text = ctypes.string_at(message).decode(errors="replace")
    _error_message_dispose(message)
    return text


def take_buffer(buffer: int | None) -> bytes:
    """The contents of an `LLVMMemoryBufferRef`, which is then freed."""
    data = ctypes.string_at(_buffer_start(buffer), _buffer_size(buffer))
    buffer_dispose(buffer)
    return data


def _initialise() -> None:
    for back_end in ("X86", "AArch64", "ARM", "RISCV"):
        for part in ("TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"):
            _function(f"LLVMInitialize{back_end}{part}", None)()
    # The order of a value's uses steers passes, so bitcode has to keep it.
    arguments = [b"passlab", b"-preserve-bc-uselistorder"]
    parse_options = _function("LLVMParseCommandLineOptions", None, c_int, POINTER(c_char_p), c_char_p)
    parse_options(len(arguments), (c_char_p * len(arguments))(*arguments), b"")


_initialise()
