"""A quick sum of a module's raw memory, addresses included, which says whether a pass has touched it.

It is several times cheaper than the fingerprint, and most passes touch nothing.
"""

from passlab.compilers.feature_counter import Op
from passlab.compilers.kernels import kernel
from passlab.compilers.llvm10 import memory as m
from passlab.compilers.llvm10.memory import word

_user = m.native("use_user", 1)
_MULTIPLIER = -0x61C8864680B583EB
_HAS_HANDLE = 1 << 8  # which comes and goes with analyses


@kernel
def _mix(total: int, number: int) -> int:
    return (total << 7 | total >> 57 & 0x7F) ^ number * _MULTIPLIER


@kernel
def _mix_words(total: int, start: int, end: int) -> int:
    for address in range(start, end, 8):
        total = _mix(total, word(address))
    return total


@kernel
def _mix_value(total: int, value: int) -> int:
    """Mixes in a value's header and its operands. Each operand's link to the next use gives the order of uses."""
    total = _mix(_mix(total, value + word(value + m.FIRST_USE)), word(value + m.HEADER) & ~_HAS_HANDLE)
    uses = m.operand_uses(value)
    for use in range(uses, uses + m.USE_BYTES * m.operand_count(value), m.USE_BYTES):
        total = _mix(total, word(use) + 3 * word(use + m.NEXT_USE))
        if word(use) and m.VARIABLE < m.kind(word(use)) < m.UNDEF:  # a pass may have made a constant from it
            total = _mix(total, word(word(use) + m.FIRST_USE))
    return total


@kernel
def _mix_global(total: int, value: int) -> int:
    """Mixes in a global and, two levels deep, the constants that use it, since passes delete the dead ones."""
    total = _mix(_mix_value(total, value), word(value + 32))
    use = word(value + m.FIRST_USE)
    while use:
        total = _mix(total, use)
        user = _user(use)
        inner = word(user + m.FIRST_USE) if m.VARIABLE < m.kind(user) < m.UNDEF else 0
        while inner:
            total = _mix(total, inner)
            inner = word(inner + m.NEXT_USE)
        use = word(use + m.NEXT_USE)
    return total


@kernel
def _mix_function(total: int, function: int) -> int:
    total = _mix(total, word(function + 112))  # its attributes
    block = m.first(function, m.BLOCKS)
    while block:
        total = _mix_value(total, block)
        instruction = m.first(block, m.INSTRUCTIONS)
        while instruction:
            total = _mix_value(total, instruction)
            opcode = m.kind(instruction) - m.INSTRUCTION
            if opcode == Op.PHI:
                blocks = m.incoming_blocks(instruction)
                total = _mix_words(total, blocks, blocks + 8 * m.operand_count(instruction))
            elif opcode in (Op.Call, Op.Invoke):
                total = _mix(total, word(instruction + 56))  # its attributes
            instruction = m.following(instruction, block, m.INSTRUCTIONS)
        block = m.following(block, function, m.BLOCKS)
    return total


@kernel
def checksum(module: int) -> int:
    total = 1
    for ring in (m.VARIABLES, m.FUNCTIONS, m.ALIASES):
        value = m.first(module, ring)
        while value:
            total = _mix_global(total, value)
            if m.kind(value) == m.FUNCTION:
                total = _mix_function(total, value)
            value = m.following(value, module, ring)
    return total
