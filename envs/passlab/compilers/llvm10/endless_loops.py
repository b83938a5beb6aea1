"""LLVM 10 deletes calls to a function that only loops for ever, which C requires it to keep.

-functionattrs marks such a function as one that writes no memory. Any later pass may then take a call to it for dead
code, and the guard around the call goes too.
"""

from collections.abc import Iterable, Iterator
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_void_p

from passlab.compilers.llvm10 import control_flow
from passlab.compilers.llvm10 import library as llvm

_FUNCTION_ATTRIBUTES = 0xFFFFFFFF
_STATE_OPCODES = (28, 44)  # the C API's numbers for store and phi

_attribute_kind = llvm.bind("LLVMGetEnumAttributeKindForName", c_uint, c_char_p, c_size_t)
_attribute = llvm.bind("LLVMGetEnumAttributeAtIndex", c_void_p, c_void_p, c_uint, c_uint)
_first_use = llvm.bind("LLVMGetFirstUse", c_void_p, c_void_p)
_next_use = llvm.bind("LLVMGetNextUse", c_void_p, c_void_p)
_user = llvm.bind("LLVMGetUser", c_void_p, c_void_p)
_is_call = llvm.bind("LLVMIsACallInst", c_void_p, c_void_p)
_opcode = llvm.bind("LLVMGetInstructionOpcode", c_int, c_void_p)
_intrinsic = llvm.bind("LLVMGetIntrinsicDeclaration", c_void_p, c_void_p, c_uint, c_void_p, c_size_t)
_builder_create = llvm.bind("LLVMCreateBuilderInContext", c_void_p, c_void_p)
_builder_dispose = llvm.bind("LLVMDisposeBuilder", None, c_void_p)
_position_before = llvm.bind("LLVMPositionBuilderBefore", None, c_void_p, c_void_p)
_build_call = llvm.bind("LLVMBuildCall", c_void_p, c_void_p, c_void_p, c_void_p, c_uint, c_char_p)
_WRITES_NOTHING = [_attribute_kind(name, len(name)) for name in (b"readnone", b"readonly")]


def removable_functions(module: int) -> set[int]:
    """The defined functions that are marked as writing no memory."""
    return {
        function
        for function in llvm.members("Function", module)
        if not llvm.is_declaration(function)
        and any(_attribute(function, _FUNCTION_ATTRIBUTES, kind) for kind in _WRITES_NOTHING)
    }


def _users(value: int) -> Iterator[int]:
    use = _first_use(value)
    while use:
        yield _user(use)
        use = _next_use(use)


def _changes_state(block: int) -> bool:
    return any(_opcode(instruction) in _STATE_OPCODES for instruction in llvm.members("Instruction", block))


def is_endless(function: int, strict: bool) -> bool:
    """Whether a function that writes no memory is used, and has a loop without an exit.

    With `strict`, two kinds of waiting count too: a loop that changes nothing, and so never ends once it has gone
    round, and a loop in a function that is called for nothing else.
    """
    if not _first_use(function):
        return False
    blocks = control_flow.successors(function)
    if not control_flow.has_loop(blocks):
        return False
    if control_flow.has_loop_without_exit(blocks):
        return True
    if not strict:
        return False
    if any(_is_call(user) and not _first_use(user) for user in _users(function)):
        return True
    return control_flow.has_loop({block: targets for block, targets in blocks.items() if not _changes_state(block)})


def protect(module: int, names: Iterable[str]) -> None:
    """Starts each named function with `llvm.sideeffect`, which makes no code but keeps every call to the function."""
    builder = _builder_create(llvm.module_context(module))
    for name in names:
        function = llvm.named_function(module, name.encode(errors="surrogateescape"))
        side_effect = _intrinsic(module, llvm.intrinsic_number(b"llvm.sideeffect"), None, 0)
        entry = next(llvm.members("BasicBlock", function))
        _position_before(builder, next(llvm.members("Instruction", entry)))
        _build_call(builder, side_effect, None, 0, b"")
    _builder_dispose(builder)
