"""What an ELF object adds to an image. pyelftools would take longer over a large one than its compile does."""

import struct
from typing import NamedTuple

from passlab.builds.stages import CompileError

MAGIC = b"\x7fELF"
_SYMTAB, _NOBITS, _ALLOC, _FUNCTION = 2, 8, 2, 2


class Image(NamedTuple):
    size: int
    """Of the allocated sections that take space: code, data and unwind tables, but not zeroed memory."""
    functions: dict[str, int]
    """The size of each."""
    exported: frozenset[str]
    needed: frozenset[str]

    def can_replace(self, other: "Image") -> bool:
        """Whether it links wherever the other does."""
        return self.exported >= other.exported and self.needed <= other.needed

    def improves_on(self, other: "Image") -> bool:
        return self.size < other.size and self.can_replace(other)


def read_image(data: bytes) -> Image:
    if not data.startswith(MAGIC):
        raise CompileError("its object is not ELF, which is all that passlab can measure")
    wide, order = data[4] == 2, "<" if data[5] == 1 else ">"
    start, count = struct.unpack_from(order + ("40xQ12xH" if wide else "32xI12xH"), data)
    header = struct.Struct(order + ("4xIQ8xQQI20x" if wide else "4xII4xIII12x"))
    count = count or header.unpack_from(data, start)[3]  # too many for the file's header
    sections = list(header.iter_unpack(data[start : start + count * header.size]))
    functions, exported, needed = {}, set[str](), set[str]()
    for _, _, offset, size, link in (section for section in sections if section[0] == _SYMTAB):
        for fields in struct.iter_unpack(order + ("IBxH8xQ" if wide else "I4xIBxH"), data[offset : offset + size]):
            at, info, section, length = fields if wide else (fields[0], *fields[2:], fields[1])
            at += sections[link][2]
            name = data[at : data.index(0, at)].decode("latin-1")
            if info & 15 == _FUNCTION and section:
                functions[name] = length
            if info >> 4:
                (exported if section else needed).add(name)
    total = sum(size for kind, flags, _, size, _ in sections if flags & _ALLOC and kind != _NOBITS)
    return Image(total, functions, frozenset(exported), frozenset(needed))
