"""Implements `feature_counter.Accessors` on LLVM 10's memory."""

from passlab.compilers.kernels import inlined_kernel
from passlab.compilers.llvm10 import memory
from passlab.compilers.llvm10.memory import word

FUNCTION = memory.FUNCTION
BLOCK = memory.BLOCK
INTEGER = memory.INTEGER

kind = memory.kind
operand_count = memory.operand_count
operand = memory.operand
integer_width = memory.integer_width
_user = memory.native("use_user", 1)


@inlined_kernel
def first_function(module: int) -> int:
    return memory.first(module, memory.FUNCTIONS)


@inlined_kernel
def next_function(function: int, module: int) -> int:
    return memory.following(function, module, memory.FUNCTIONS)


@inlined_kernel
def first_block(function: int) -> int:
    return memory.first(function, memory.BLOCKS)


@inlined_kernel
def next_block(block: int, function: int) -> int:
    return memory.following(block, function, memory.BLOCKS)


@inlined_kernel
def first_instruction(block: int) -> int:
    return memory.first(block, memory.INSTRUCTIONS)


@inlined_kernel
def next_instruction(instruction: int, block: int) -> int:
    return memory.following(instruction, block, memory.INSTRUCTIONS)


@inlined_kernel
def first_use(value: int) -> int:
    return int(word(value + memory.FIRST_USE))


@inlined_kernel
def next_use(use: int) -> int:
    return int(word(use + memory.NEXT_USE))


@inlined_kernel
def is_used_by_instruction(use: int) -> bool:
    """For a use of a block. Finding a user is slow, and only a block whose address is taken has another kind."""
    address_count = memory.u16(word(use) + memory.HEADER + 2)
    return bool(address_count == 0) or kind(_user(use)) > memory.INSTRUCTION


@inlined_kernel
def opcode(instruction: int) -> int:
    return kind(instruction) - memory.INSTRUCTION


@inlined_kernel
def case_count(switch: int) -> int:
    """In LLVM 10 every case value is an operand."""
    return 0


@inlined_kernel
def case_value(switch: int, index: int) -> int:
    return operand(switch, 2 + 2 * index)


@inlined_kernel
def is_constant_kind(kind: int) -> bool:
    return kind <= memory.LAST_CONSTANT


@inlined_kernel
def has_integer_type(value: int) -> bool:
    return memory.type_kind(word(value + memory.TYPE)) == memory.INTEGER_TYPE


@inlined_kernel
def _has_high_bits(constant: int) -> bool:
    words = memory.integer_words(constant)
    high_bits = 0
    for offset in range(8, (integer_width(constant) + 63) // 64 * 8, 8):
        high_bits |= word(words + offset)
    return high_bits != 0


@inlined_kernel
def _equals(constant: int, number: int) -> bool:
    low_word_equals = bool(word(memory.integer_words(constant)) == number)
    if integer_width(constant) <= 64:
        return low_word_equals
    return low_word_equals and not _has_high_bits(constant)


@inlined_kernel
def is_zero(constant: int) -> bool:
    return _equals(constant, 0)


@inlined_kernel
def is_one(constant: int) -> bool:
    return _equals(constant, 1)
