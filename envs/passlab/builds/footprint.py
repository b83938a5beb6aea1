"""The bytes that an object adds to a linked image, which on Arm are fewer than the object holds.

Arm's unwind index has an entry of eight bytes for each function, even in C. A linker drops each entry that repeats
the one before it, and in C that is all of them. Counting them would reward any choice that makes fewer functions.
"""

import struct

from passlab.builds.elf import Image

_ENTRY_BYTES = 8
_CANNOT_UNWIND = 1
# An entry with this bit holds its unwinding instructions. Any other points to a table of its own.
_HOLDS_INSTRUCTIONS = 1 << 31


def section_footprints(image: Image) -> dict[int, int]:
    """The bytes that a linker keeps of each stored section, by the section's number."""
    sizes = {number: section.size for number, section in enumerate(image.sections) if section.is_stored}
    previous = _CANNOT_UNWIND
    for number in sizes:
        section = image.sections[number]
        if image.is_linked or not section.name.startswith(".ARM.exidx"):
            continue
        for (action,) in struct.iter_unpack(image.byte_order + "4xI", image.content(section)):
            if action == previous and (action == _CANNOT_UNWIND or action & _HOLDS_INSTRUCTIONS):
                sizes[number] -= _ENTRY_BYTES
            previous = action
    return sizes


def footprint(image: Image) -> int:
    return sum(section_footprints(image).values())
