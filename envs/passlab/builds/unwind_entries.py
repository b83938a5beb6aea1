"""Finds how many bytes of an object's `.eh_frame` belong to each function."""

import struct

from passlab.builds.elf import X86_64, Image

# An entry has its length and a pointer to its parent, and then the address of its function.
_ADDRESS_OFFSET = 8
# `Image.relocations` corrects the addends of x86-64 by this much, as suits an instruction but not a table.
_X86_CORRECTION = 4


def unwind_bytes(image: Image) -> dict[str, int]:
    """A function without an entry is left out, as are all in a file whose relocations have no addends."""
    names = {(symbol.section, symbol.value): name for name, symbol in image.function_symbols.items()}
    correction = _X86_CORRECTION if image.machine == X86_64 else 0
    sizes = {}
    for number, offset, _, target, addend in image.relocations(".eh_frame"):
        table = image.sections[number]
        if addend is None:
            continue
        if name := names.get((target.section, target.value + addend - correction)):
            start = table.offset + offset - table.address - _ADDRESS_OFFSET
            [length] = struct.unpack_from(image.byte_order + "I", image.data, start)
            sizes[name] = length + 4
    return sizes


def function_bytes(image: Image) -> dict[str, int]:
    """The bytes of each function, with its entry in `.eh_frame`."""
    entries = unwind_bytes(image)
    return {name: size + entries.get(name, 0) for name, size in image.functions.items()}
