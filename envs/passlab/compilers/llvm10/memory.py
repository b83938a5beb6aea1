"""Reads LLVM's objects straight from memory, for Numba. The offsets hold for the one pinned build.

The C API hides much of what steers passes (flags, attributes, the order of uses), and a load is several
times cheaper than a call.
"""

from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from passlab.compilers.kernels import kernel
from passlab.compilers.llvm10 import library


def _reader(bits: int) -> Any:
    def typer(context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = builder.inttoptr(arguments[0], ir.IntType(bits).as_pointer())
            value = builder.load(pointer, align=1)
            return value if bits == 64 else builder.zext(value, ir.IntType(64))

        return types.int64(types.int64), generate

    return intrinsic(typer)


u8, u16, u32, word = map(_reader, (8, 16, 32, 64))


def native(name: str, arguments: int) -> Any:
    """One of `library.NATIVE`, callable from a kernel."""
    llvmlite.binding.add_symbol(f"passlab_{name}", library.address(library.NATIVE[name]))
    return types.ExternalFunction(f"passlab_{name}", types.int64(*[types.int64] * arguments))


# llvm::Value. HEADER packs the kind, the flags, the subclass's data and the operand count.
TYPE = 0
FIRST_USE = 8
HEADER = 16
FUNCTION, ALIAS, IFUNC, VARIABLE, BLOCK_ADDRESS, EXPRESSION = range(6)
UNDEF = 9
DATA_ARRAY = 11
DATA_VECTOR = 12
INTEGER = 13
FLOAT = 14
LAST_CONSTANT = 16
ARGUMENT, BLOCK, METADATA_VALUE, INLINE_ASM = range(17, 21)
INSTRUCTION = 24  # plus the opcode
# llvm::Use
USE_BYTES = 24
NEXT_USE = 8
# Lists are rings through a sentinel: (the sentinel's offset in the owner, the link's offset in an item).
VARIABLES = (8, 56)
FUNCTIONS = (24, 56)
ALIASES = (40, 48)
IFUNCS = (56, 48)
NAMED_METADATA = (72, 0)
BLOCKS = (72, 24)
INSTRUCTIONS = (40, 24)
# llvm::Type
INTEGER_TYPE = 11
STRUCT_TYPE = 13
ARRAY_TYPE = 14
VECTOR_TYPE = 16


@kernel
def first(owner: int, ring: tuple[int, int]) -> int:
    """The first item of a list, or 0."""
    link = word(owner + ring[0] + 8)
    return 0 if link == owner + ring[0] else link - ring[1]


@kernel
def following(item: int, owner: int, ring: tuple[int, int]) -> int:
    """The next item of a list, or 0."""
    link = word(item + ring[1] + 8)
    return 0 if link == owner + ring[0] else link - ring[1]


@kernel
def kind(value: int) -> int:
    return u8(value + HEADER)


@kernel
def operand_count(user: int) -> int:
    return u32(user + HEADER + 4) & 0x0FFFFFFF


@kernel
def operand_uses(user: int) -> int:
    """The address of a user's array of uses, which lies before it unless the user can grow."""
    hung_off = u32(user + HEADER + 4) >> 30 & 1
    return word(user - 8) if hung_off else user - USE_BYTES * operand_count(user)


@kernel
def operand(user: int, index: int) -> int:
    return word(operand_uses(user) + USE_BYTES * index)


@kernel
def incoming_blocks(phi: int) -> int:
    """The address of a phi's array of blocks, which follows its reserved uses and a pointer back to it."""
    return operand_uses(phi) + USE_BYTES * u32(phi + 56) + 8


@kernel
def type_kind(type_: int) -> int:
    return u8(type_ + 8)


@kernel
def integer_width(constant: int) -> int:
    return u32(constant + 32)


@kernel
def integer_words(constant: int) -> int:
    """The address of an integer constant's 64-bit words, lowest first."""
    return constant + 24 if integer_width(constant) <= 64 else word(constant + 24)
