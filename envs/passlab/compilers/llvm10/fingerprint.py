"""A 64-bit fingerprint of everything in a module that can steer a pass.

A pass's own "changed" flag errs both ways, and equal IR text is not equal state: the order of each value's
uses and its dead constant users steer passes too. So the module is hashed as a graph. Each object gets a
number when it is first mentioned and is described once, in that order, which makes the fingerprint
independent of addresses. Names of local values and of types are left out.
"""

import numpy as np
from numpy.typing import NDArray

from passlab.compilers.feature_counter import Op
from passlab.compilers.kernels import kernel
from passlab.compilers.llvm10 import memory as m
from passlab.compilers.llvm10.memory import u8, u16, u32, word

# Objects are 8-byte aligned, so an address's low bits can say what it points to.
_VALUE, _TYPE, _METADATA, _ATTRIBUTE_LIST, _ATTRIBUTE_SET, _ATTRIBUTE, _COMDAT = range(7)
# One array holds the walk: these fields, a buffer for LLVM's replies, a hash table from address to number,
# and the objects in order of number.
_HASH, _COUNT, _SLOTS, _REPLY = range(4)
_REPLY_PAIRS = 1024
_TABLE = _REPLY + 2 + 2 * _REPLY_PAIRS
Walk = NDArray[np.int64]

_MULTIPLIER = -0x61C8864680B583EB
# Bits of a value's header that only keep books, two of which LLVM leaves uninitialised in blocks and arguments.
_BOOKKEEPING = 1 << 8 | -1 << 60
_LAZY_ARGUMENTS = 1 << 16
_HAS_METADATA = 1 << 31
_GLOBAL_HAS_METADATA = 1 << 21
_KNOWN_SIZED = 1 << 11  # a struct type caches this when it is first asked

_user = m.native("use_user", 1)
_value_name = m.native("value_name", 2)
_float_hash = m.native("float_hash", 1)
_data_bytes = m.native("data_bytes", 2)
_sets_begin = m.native("sets_begin", 1)
_sets_end = m.native("sets_end", 1)
_attributes_begin = m.native("attributes_begin", 1)
_attributes_end = m.native("attributes_end", 1)
_instruction_metadata = m.native("instruction_metadata", 2)
_global_metadata = m.native("global_metadata", 2)


@kernel
def _mix(walk: Walk, number: int) -> None:
    mixed = (walk[_HASH] ^ number) * _MULTIPLIER
    walk[_HASH] = mixed ^ (mixed >> 32 & 0xFFFFFFFF)


@kernel
def _mix_bytes(walk: Walk, start: int, size: int) -> None:
    _mix(walk, size)
    for offset in range(0, size - 7, 8):
        _mix(walk, word(start + offset))
    for offset in range(size & ~7, size):
        _mix(walk, u8(start + offset))


@kernel
def _mix_string(walk: Walk, string: int) -> None:
    _mix_bytes(walk, word(string), word(string + 8))


@kernel
def _mention(walk: Walk, address: int, sort: int) -> None:
    """Mixes in an object's number. A full table stops numbering, and `_walk` reports it."""
    number = 0
    slots = walk[_SLOTS]
    if address:
        # Objects that lie together get slots that lie together, which keeps a large module's walk in the CPU's cache.
        slot = ((address >> 5) + ((address >> 12) * _MULTIPLIER >> 32)) & (slots - 1)
        number = walk[_TABLE + slot]
        while number and walk[_TABLE + slots + number] != address | sort:
            slot = (slot + 1) & (slots - 1)
            number = walk[_TABLE + slot]
        if not number and walk[_COUNT] < slots // 2:
            number = walk[_COUNT] = walk[_TABLE + slot] = walk[_COUNT] + 1
            walk[_TABLE + slots + number] = address | sort
    _mix(walk, number)


@kernel
def _mention_array(walk: Walk, start: int, end: int, sort: int) -> None:
    _mix(walk, end - start)
    for item in range(start, end, 8):
        _mention(walk, word(item), sort)


@kernel
def _mention_list(walk: Walk, owner: int, ring: tuple[int, int]) -> None:
    item = m.first(owner, ring)
    while item:
        _mention(walk, item, _VALUE)
        item = m.following(item, owner, ring)
    _mix(walk, -1)


@kernel
def _reply(walk: Walk) -> int:
    return walk.ctypes.data + 8 * _REPLY


@kernel
def _mention_attachments(walk: Walk, value: int) -> None:
    # An empty llvm::SmallVector of (kind, node) pairs.
    walk[_REPLY] = _reply(walk) + 16
    walk[_REPLY + 1] = _REPLY_PAIRS << 32
    if m.kind(value) > m.INSTRUCTION:
        _instruction_metadata(value, _reply(walk))
    else:
        _global_metadata(value, _reply(walk))
    for pair in range(walk[_REPLY], walk[_REPLY] + 16 * u32(_reply(walk) + 8), 16):
        _mix(walk, u32(pair))
        _mention(walk, word(pair + 8), _METADATA)


@kernel
def _describe_instruction(walk: Walk, value: int) -> None:
    opcode = m.kind(value) - m.INSTRUCTION
    if opcode == Op.PHI:
        blocks = m.incoming_blocks(value)
        _mention_array(walk, blocks, blocks + 8 * m.operand_count(value), _VALUE)
    elif opcode in (Op.Call, Op.Invoke, Op.CallBr):
        _mention(walk, word(value + 56), _ATTRIBUTE_LIST)
    elif opcode in (Op.ExtractValue, Op.InsertValue):
        _mix_bytes(walk, word(value + 56), 4 * u32(value + 64))
    elif opcode in (Op.Load, Op.Store, Op.Fence, Op.AtomicCmpXchg, Op.AtomicRMW):
        _mix(walk, u8(value + 56))  # the synchronisation scope
    if word(value + m.HEADER) & _HAS_METADATA:
        _mention_attachments(walk, value)


@kernel
def _describe_global(walk: Walk, value: int) -> None:
    kind = m.kind(value)
    flags = u32(value + 32)
    # These are its linkage, visibility, alignment and the like. An alias leaves the upper half uninitialised.
    _mix(walk, flags if kind in (m.FUNCTION, m.VARIABLE) else flags & 0xFFFF)
    name = _value_name(value, _reply(walk))
    _mix_bytes(walk, name, walk[_REPLY])
    if kind in (m.FUNCTION, m.VARIABLE):
        _mention(walk, word(value + 48), _COMDAT)
        if flags & _GLOBAL_HAS_METADATA:
            _mention_attachments(walk, value)
    if kind == m.FUNCTION:
        _mention(walk, word(value + 112), _ATTRIBUTE_LIST)
    elif kind == m.VARIABLE:
        _mention(walk, word(value + 72), _ATTRIBUTE_SET)
        _mix(walk, u8(value + 80) & 3)  # constant, externally initialised


@kernel
def _describe_constant(walk: Walk, value: int) -> None:
    kind = m.kind(value)
    if kind == m.INTEGER:
        _mix_bytes(walk, m.integer_words(value), (m.integer_width(value) + 63) // 64 * 8)
    elif kind == m.FLOAT:
        _mix(walk, _float_hash(value + 24))
    elif kind in (m.DATA_ARRAY, m.DATA_VECTOR):
        start = _data_bytes(value, _reply(walk))
        _mix_bytes(walk, start, walk[_REPLY])
    elif kind == m.EXPRESSION:
        opcode = u16(value + m.HEADER + 2)
        if opcode in (Op.ICmp, Op.FCmp):
            _mix(walk, u16(value + 24))
        elif opcode in (Op.ExtractValue, Op.InsertValue):
            _mix_bytes(walk, word(value + 24), 4 * u32(value + 32))


@kernel
def _describe_uses(walk: Walk, value: int) -> None:
    use = word(value + m.FIRST_USE)
    # A lone use has no order, but a constant's may come from a dead user that nothing else mentions.
    if use and (word(use + m.NEXT_USE) or m.kind(value) < m.UNDEF):
        while use:
            user = _user(use)
            _mention(walk, user, _VALUE)
            _mix(walk, use - m.operand_uses(user))
            use = word(use + m.NEXT_USE)


@kernel
def _describe_value(walk: Walk, value: int) -> None:
    kind = m.kind(value)
    _mix(walk, word(value + m.HEADER) & ~(_BOOKKEEPING | (_LAZY_ARGUMENTS if kind == m.FUNCTION else 0)))
    _mention(walk, word(value + m.TYPE), _TYPE)
    uses = m.operand_uses(value)
    for index in range(m.operand_count(value)):
        _mention(walk, word(uses + m.USE_BYTES * index), _VALUE)
    if kind > m.INSTRUCTION:
        _describe_instruction(walk, value)
    elif kind == m.BLOCK:
        _mention_list(walk, value, m.INSTRUCTIONS)
    elif kind <= m.VARIABLE:
        _describe_global(walk, value)
    elif kind <= m.LAST_CONSTANT:
        _describe_constant(walk, value)
    elif kind == m.ARGUMENT:
        _mix(walk, u32(value + 32))
    elif kind == m.METADATA_VALUE:
        _mention(walk, word(value + 24), _METADATA)
    elif kind == m.INLINE_ASM:
        _mix_string(walk, value + 24)
        _mix_string(walk, value + 56)
        _mix(walk, u16(value + 96))  # has side effects, aligns the stack
    # Plain numbers belong to the context and not to the module, and no pass follows their uses.
    if not m.UNDEF <= kind <= m.LAST_CONSTANT:
        _describe_uses(walk, value)


@kernel
def _describe_type(walk: Walk, type_: int) -> None:
    _mix(walk, word(type_ + 8) & ~(_KNOWN_SIZED if m.type_kind(type_) == m.STRUCT_TYPE else 0))
    _mention_array(walk, word(type_ + 16), word(type_ + 16) + 8 * u32(type_ + 12), _TYPE)
    if m.type_kind(type_) in (m.ARRAY_TYPE, m.VECTOR_TYPE):
        _mix(walk, word(type_ + 32))


@kernel
def _describe_metadata(walk: Walk, metadata: int) -> None:
    kind = u8(metadata)
    _mix(walk, u16(metadata))  # its kind, and whether it is distinct
    if kind == 0:  # a string
        entry = word(metadata + 8)
        _mix_bytes(walk, entry + 24, word(entry))
    elif kind <= 2:  # a constant or a local value
        _mention(walk, word(metadata + 128), _VALUE)
    else:
        _mention_array(walk, metadata - 8 * u32(metadata + 8), metadata, _METADATA)


@kernel
def _describe_attribute(walk: Walk, attribute: int) -> None:
    has_number = u8(attribute + 16) == 1
    is_string = u8(attribute + 16) == 2
    if is_string:
        _mix_string(walk, attribute + 24)
        _mix_string(walk, attribute + 56)
    else:
        _mix(walk, u32(attribute + 20))
        _mix(walk, word(attribute + 24) if has_number else 0)


@kernel
def _describe(walk: Walk, number: int) -> None:
    entry = walk[_TABLE + walk[_SLOTS] + number]
    address = entry & ~7
    sort = entry & 7
    if sort == _VALUE:
        _describe_value(walk, address)
    elif sort == _TYPE:
        _describe_type(walk, address)
    elif sort == _METADATA:
        _describe_metadata(walk, address)
    elif sort == _ATTRIBUTE:
        _describe_attribute(walk, address)
    elif sort == _ATTRIBUTE_LIST:
        walk[_REPLY] = address  # LLVM's handles are a pointer and nothing else
        _mention_array(walk, _sets_begin(_reply(walk)), _sets_end(_reply(walk)), _ATTRIBUTE_SET)
    elif sort == _ATTRIBUTE_SET:
        walk[_REPLY] = address
        _mention_array(walk, _attributes_begin(_reply(walk)), _attributes_end(_reply(walk)), _ATTRIBUTE)


@kernel
def _describe_after(walk: Walk, described: int) -> int:
    """Describes every object with a higher number, those that this mentions included. Gives the last number."""
    while described < walk[_COUNT] < walk[_SLOTS] // 2:
        described += 1
        _describe(walk, described)
    return described


@kernel
def _walk(module: int, walk: Walk, slots: int) -> bool:
    """Leaves the fingerprint in the walk. False if the table was too small."""
    walk[_HASH] = 1
    walk[_COUNT] = 0
    walk[_SLOTS] = slots
    for slot in range(slots):
        walk[_TABLE + slot] = 0
    for ring in (m.VARIABLES, m.FUNCTIONS, m.ALIASES, m.IFUNCS):
        _mention_list(walk, module, ring)
    _mix(walk, m.first(module, m.NAMED_METADATA) != 0)
    # One body at a time stays in the CPU's cache. The globals come last, since their uses lead into every body.
    described = global_count = walk[_COUNT]
    function = m.first(module, m.FUNCTIONS)
    while function:
        _mention_list(walk, function, m.BLOCKS)
        described = _describe_after(walk, described)
        function = m.following(function, module, m.FUNCTIONS)
    for number in range(1, global_count + 1):
        _describe(walk, number)
    _describe_after(walk, described)
    return walk[_COUNT] < slots // 2


@kernel
def _keep_unused_constants(objects: NDArray[np.int64]) -> int:
    """Moves the constants that have operands but no uses to the front, and counts them."""
    count = 0
    for entry in objects:
        if entry & 7 == _VALUE and m.VARIABLE < m.kind(entry) < m.UNDEF and not word(entry + m.FIRST_USE):
            objects[count] = entry
            count += 1
    return count


def _walked(module: int, objects: int) -> Walk:
    slots = 4 << objects.bit_length()
    while not _walk(module, walk := np.empty(_TABLE + 2 * slots, np.int64), slots):
        slots *= 4
    return walk


def fingerprint(module: int, objects: int) -> tuple[int, int]:
    """The fingerprint, and the number of objects in the module. `objects` is a guess at that number."""
    walk = _walked(module, objects)
    return walk.item(_HASH), walk.item(_COUNT)


def dead_constants(module: int, objects: int) -> list[int]:
    """The constant expressions that passes have left unused, but that still count among a global's users."""
    walk = _walked(module, objects)
    first = _TABLE + walk.item(_SLOTS) + 1
    found = walk[first : first + walk.item(_COUNT)]
    return found[: _keep_unused_constants(found)].tolist()
