"""Every symbol that passlab takes from libLLVM: the C API, and the few C++ symbols that fill its gaps."""

import ctypes
import functools
from collections.abc import Iterable
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint, c_void_p
from typing import Any

from passlab.compilers.bindings import binder, members_of
from passlab.compilers.llvm10 import installation
from passlab.compilers.passes import PASSES

LIBRARY = ctypes.CDLL(str(installation.library("LLVM-10")))
_new = ctypes.CDLL(None).malloc  # LLVM deletes passes with the default operator, which is free()
_new.restype = c_void_p
_new.argtypes = [c_size_t]
_P = c_void_p
_OUT = POINTER(c_void_p)


bind = binder(LIBRARY)
members = functools.partial(members_of, LIBRARY)


def address(symbol: str) -> int:
    return ctypes.cast(LIBRARY[symbol], c_void_p).value or 0


context_create = bind("LLVMContextCreate", _P)
context_dispose = bind("LLVMContextDispose", None, _P)
discard_value_names = bind("LLVMContextSetDiscardValueNames", None, _P, c_int)
buffer_create = bind("LLVMCreateMemoryBufferWithMemoryRangeCopy", _P, c_char_p, c_size_t, c_char_p)
parse = bind("LLVMParseIRInContext", c_int, _P, _P, _OUT, _OUT)
verify = bind("LLVMVerifyModule", c_int, _P, c_int, _OUT)
message_dispose = bind("LLVMDisposeMessage", None, _P)
module_text = bind("LLVMPrintModuleToString", _P, _P)
module_clone = bind("LLVMCloneModule", _P, _P)
module_dispose = bind("LLVMDisposeModule", None, _P)
module_triple = bind("LLVMGetTarget", c_char_p, _P)
set_source_name = bind("LLVMSetSourceFileName", None, _P, c_char_p, c_size_t)
strip_debug_info = bind("LLVMStripModuleDebugInfo", c_int, _P)
first_named_metadata = bind("LLVMGetFirstNamedMetadata", _P, _P)
named_function = bind("LLVMGetNamedFunction", _P, _P, c_char_p)
is_declaration = bind("LLVMIsDeclaration", c_int, _P)
module_context = bind("LLVMGetModuleContext", _P, _P)
operand = bind("LLVMGetOperand", _P, _P, c_uint)
value_name = bind("LLVMGetValueName2", _P, _P, POINTER(c_size_t))
linkage = bind("LLVMGetLinkage", c_int, _P)
type_of = bind("LLVMTypeOf", _P, _P)
add_global = bind("LLVMAddGlobal", _P, _P, _P, c_char_p)
last_global = bind("LLVMGetLastGlobal", _P, _P)
set_initializer = bind("LLVMSetInitializer", None, _P, _P)
delete_global = bind("LLVMDeleteGlobal", None, _P)
manager_create = bind("LLVMCreatePassManager", _P)
manager_run = bind("LLVMRunPassManager", c_int, _P, _P)
manager_dispose = bind("LLVMDisposePassManager", None, _P)
function_manager_create = bind("LLVMCreateFunctionPassManagerForModule", _P, _P)
function_manager_initialize = bind("LLVMInitializeFunctionPassManager", c_int, _P)
function_manager_run = bind("LLVMRunFunctionPassManager", c_int, _P, _P)
function_manager_finalize = bind("LLVMFinalizeFunctionPassManager", c_int, _P)
engine_create = bind("LLVMCreateJITCompilerForModule", c_int, _OUT, _P, c_uint, _OUT)
engine_function = bind("LLVMGetFunctionAddress", _P, _P, c_char_p)
engine_dispose = bind("LLVMDisposeExecutionEngine", None, _P)
builder_create = bind("LLVMPassManagerBuilderCreate", _P)
builder_dispose = bind("LLVMPassManagerBuilderDispose", None, _P)
builder_level = bind("LLVMPassManagerBuilderSetOptLevel", None, _P, c_uint)
builder_size_level = bind("LLVMPassManagerBuilderSetSizeLevel", None, _P, c_uint)
builder_inliner = bind("LLVMPassManagerBuilderUseInlinerWithThreshold", None, _P, c_uint)
builder_populate_functions = bind("LLVMPassManagerBuilderPopulateFunctionPassManager", None, _P, _P)
builder_populate_module = bind("LLVMPassManagerBuilderPopulateModulePassManager", None, _P, _P)

erase_named_metadata = bind("_ZN4llvm6Module18eraseNamedMetadataEPNS_11NamedMDNodeE", None, _P, _P)
reset_options = bind("_ZN4llvm2cl25ResetAllOptionOccurrencesEv", None)
_add_pass = bind("_ZN4llvm6legacy11PassManager3addEPNS_4PassE", None, _P, _P)
_add_function_pass = bind("_ZN4llvm6legacy19FunctionPassManager3addEPNS_4PassE", None, _P, _P)
_pass_info = bind("_ZNK4llvm12PassRegistry11getPassInfoENS_9StringRefE", _P, _P, c_char_p, c_size_t)
_triple = bind("_ZN4llvm6TripleC1ERKNS_5TwineE", None, _P, _P)
_library_info = bind("_ZN4llvm21TargetLibraryInfoImplC1ERKNS_6TripleE", None, _P, _P)
_library_pass = bind("_ZN4llvm28TargetLibraryInfoWrapperPassC1ERKNS_21TargetLibraryInfoImplE", None, _P, _P)
_stream_open = bind("_ZN4llvm14raw_fd_ostreamC1Eibb", None, _P, c_int, c_bool, c_bool)
_stream_close = bind("_ZN4llvm14raw_fd_ostreamD1Ev", None, _P)
_write_bitcode = bind(
    "_ZN4llvm18WriteBitcodeToFileERKNS_6ModuleERNS_11raw_ostreamEbPKNS_18ModuleSummaryIndexEbPSt5arrayIjLm5EE",
    *(None, _P, _P, c_bool, _P, c_bool, _P),
)

# Called from Numba, with integers for pointers.
NATIVE = {
    "use_user": "_ZNK4llvm3Use7getUserEv",
    "value_name": "LLVMGetValueName2",
    "float_hash": "_ZN4llvm10hash_valueERKNS_7APFloatE",
    "data_bytes": "LLVMGetAsString",
    "sets_begin": "_ZNK4llvm13AttributeList5beginEv",
    "sets_end": "_ZNK4llvm13AttributeList3endEv",
    "attributes_begin": "_ZNK4llvm12AttributeSet5beginEv",
    "attributes_end": "_ZNK4llvm12AttributeSet3endEv",
    "instruction_metadata": (
        "_ZNK4llvm11Instruction18getAllMetadataImplERNS_15SmallVectorImplISt4pairIjPNS_6MDNodeEEEE"
    ),
    "global_metadata": "_ZNK4llvm12GlobalObject14getAllMetadataERNS_15SmallVectorImplISt4pairIjPNS_6MDNodeEEEE",
}

_OBJECT_BYTES = 1000  # more than any C++ object that is constructed here
_PASS_INFO_CONSTRUCTOR = 72  # offsetof(PassInfo, NormalCtor)
_OPTION_VALUE = 128  # sizeof(cl::Option), after which its value lies


def _pass_constructors() -> list[Any]:
    registry = bind("LLVMGetGlobalPassRegistry", _P)()
    for group in (
        *("Core", "TransformUtils", "ScalarOpts", "ObjCARCOpts", "Vectorization", "InstCombine"),
        *("AggressiveInstCombiner", "IPO", "Instrumentation", "Analysis", "IPA", "CodeGen", "Target"),
    ):
        bind(f"LLVMInitialize{group}", None, _P)(registry)
    bind("_ZN4llvm20initializeCoroutinesERNS_12PassRegistryE", None, _P)(registry)
    infos = [_pass_info(registry, flag[1:].encode(), len(flag) - 1) for flag in PASSES]
    return [ctypes.CFUNCTYPE(_P)(c_size_t.from_address(info + _PASS_INFO_CONSTRUCTOR).value) for info in infos]


_constructors = _pass_constructors()


@functools.cache
def prepare_jit() -> None:
    """Passes need no target machine, so one is only set up for code that is to run in this process."""
    for part in ("TargetInfo", "Target", "TargetMC", "AsmPrinter"):
        bind(f"LLVMInitializeX86{part}", None)()
    bind("LLVMLinkInMCJIT", None)()


class _Twine(ctypes.Structure):
    _fields_ = (
        ("left", c_char_p),
        ("right", _P),
        ("left_kind", ctypes.c_uint8),
        ("right_kind", ctypes.c_uint8),
    )


@functools.cache
def _library_info_for(triple: bytes) -> int:
    """Which C library functions a target has. Some passes act differently without it."""
    parsed = _new(_OBJECT_BYTES)
    info = _new(_OBJECT_BYTES)
    c_string = 3
    empty = 1
    _triple(parsed, ctypes.byref(_Twine(triple, None, c_string, empty)))
    _library_info(info, parsed)
    return info


def _add_passes(add: Any, manager: int, module: int, action: int) -> None:
    wrapper = _new(_OBJECT_BYTES)
    _library_pass(wrapper, _library_info_for(module_triple(module)))
    add(manager, wrapper)
    add(manager, _constructors[action]())


def run_pass(module: int, action: int) -> bool:
    """Runs one pass in a manager of its own, and returns whether it claims a change."""
    manager = manager_create()
    _add_passes(_add_pass, manager, module, action)
    claimed = manager_run(manager, module)
    manager_dispose(manager)
    return bool(claimed)


def run_on_functions(manager: int, functions: Iterable[int]) -> bool:
    """Runs a manager of function passes and disposes of it. Returns whether a pass claims a change."""
    claimed = function_manager_initialize(manager)
    for function in functions:
        claimed |= function_manager_run(manager, function)
    claimed |= function_manager_finalize(manager)
    manager_dispose(manager)
    return bool(claimed)


def run_function_pass(module: int, action: int, functions: Iterable[int]) -> bool:
    """Like `run_pass`, for a function pass or a loop pass, on only some of the module's functions."""
    manager = function_manager_create(module)
    _add_passes(_add_function_pass, manager, module, action)
    return run_on_functions(manager, functions)


def write_bitcode(module: int, descriptor: int, use_order: bool) -> None:
    stream = ctypes.create_string_buffer(_OBJECT_BYTES)
    _stream_open(stream, descriptor, False, False)
    _write_bitcode(module, stream, use_order, None, False, None)
    _stream_close(stream)


def intrinsic_number(name: bytes) -> int:
    number: int = bind("LLVMLookupIntrinsicID", c_uint, c_char_p, c_size_t)(name, len(name))
    return number


def name_of(value: int) -> str:
    size = c_size_t()
    return ctypes.string_at(value_name(value, size), size.value).decode(errors="surrogateescape")


def boolean_option(name: bytes) -> c_bool:
    """The variable behind one of LLVM's command-line options. Parsing a command line would take half a millisecond."""
    top_level = c_size_t.from_address(address("_ZN4llvm2cl18TopLevelSubCommandE")).value
    options = bind("_ZN4llvm2cl20getRegisteredOptionsERNS0_10SubCommandE", _P, _P)(top_level)
    find = bind("_ZNK4llvm13StringMapImpl7FindKeyENS_9StringRefE", c_int, _P, c_char_p, c_size_t)
    entry = POINTER(POINTER(c_size_t)).from_address(options)[find(options, name, len(name))]
    return c_bool.from_address(entry[1] + _OPTION_VALUE)


def take_message(pointer: int | None) -> str:
    """The text of a string that LLVM allocated, which is then freed."""
    text = ctypes.string_at(pointer).decode(errors="replace") if pointer else ""
    message_dispose(pointer)
    return text
