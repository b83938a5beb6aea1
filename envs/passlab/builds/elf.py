"""Reads an ELF object or image. The launcher may not import pyelftools, which would also outlast a large compile."""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from passlab.builds.tools import CompileError

MAGIC = b"\x7fELF"

# The machines.
I386 = 3
ARM = 40
X86_64 = 62
AARCH64 = 183
RISCV = 243

_RELOCATABLE = 1
# The kinds of section.
_SYMTAB = 2
_RELA = 4
_NOBITS = 8
_REL = 9
_DYNSYM = 11
_EXTENDED_INDEXES = 18
# The flags of a section.
_ALLOC = 2
_EXECUTE = 4
_GROUP = 0x200
# The kinds and the bindings of a symbol.
_OBJECT = 1
_FUNCTION = 2
_LOCAL = 0
_GLOBAL = 1
# In place of a section's index, this says that another table has it.
_EXTENDED = 0xFFFF
# On x86-64 a relative addend is short by the four bytes of its own field.
_X86_RELATIVE = (2, 4)


class Section(NamedTuple):
    name: str
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int

    @property
    def is_allocated(self) -> bool:
        return bool(self.flags & _ALLOC)

    @property
    def is_stored(self) -> bool:
        """Whether it takes space in flash, as code, data and unwind tables do and zeroed memory does not."""
        return self.is_allocated and self.kind != _NOBITS

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _EXECUTE)

    @property
    def is_in_group(self) -> bool:
        """Whether a linker keeps only the first of its copies, as it does with an inline function."""
        return bool(self.flags & _GROUP)


class Symbol(NamedTuple):
    name: str
    value: int
    size: int
    kind: int
    binding: int
    section: int
    """The index of its section, or 0 if it is undefined."""

    @property
    def is_function(self) -> bool:
        return self.kind == _FUNCTION and bool(self.section)

    @property
    def is_variable(self) -> bool:
        return self.kind == _OBJECT and bool(self.section)

    @property
    def is_local(self) -> bool:
        return self.binding == _LOCAL

    @property
    def is_strong(self) -> bool:
        return self.binding == _GLOBAL and bool(self.section)


class Relocation(NamedTuple):
    section: int
    offset: int
    kind: int
    symbol: Symbol
    addend: int | None
    """None if the addend is in the code and not in the entry."""


class Reference(NamedTuple):
    """A relocation, by the functions at its two ends."""

    section: int
    function: Symbol | None
    """The function that holds it, if any does."""
    target: Symbol
    """The function that it points into, where that is known, and otherwise the symbol that it names."""


class Image:
    """Its tables are read when they are first needed."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._wide = data[4] == 2
        self.address_bytes = 8 if self._wide else 4
        self.byte_order = "<" if data[5] == 1 else ">"
        kind, self.machine = struct.unpack_from(self.byte_order + "HH", data, 16)
        self.is_linked = kind != _RELOCATABLE
        self.sections = self._read_sections()
        self.size = sum(section.size for section in self.sections if section.is_stored)
        """The bytes that it takes in flash."""

    def __reduce__(self) -> tuple[type["Image"], tuple[bytes]]:
        return Image, (self.data,)

    def _layout(self, narrow: str, wide: str) -> struct.Struct:
        return struct.Struct(self.byte_order + (wide if self._wide else narrow))

    def _text(self, offset: int) -> str:
        return self.data[offset : self.data.index(0, offset)].decode("latin-1")

    def _read_sections(self) -> list[Section]:
        start, count, names = self._layout("32xI12xHH", "40xQ12xHH").unpack_from(self.data)
        header = self._layout("8I8x", "IIQQQQII16x")
        # The first header holds the numbers that are too large for the file's own.
        *_, large_count, large_names, _ = header.unpack_from(self.data, start)
        rows = list(header.iter_unpack(self.data[start : start + (count or large_count) * header.size]))
        strings = rows[large_names if names == _EXTENDED else names][4]
        return [Section(self._text(strings + name), *fields) for name, *fields in rows]

    def content(self, section: Section) -> bytes:
        return self.data[section.offset : section.offset + section.size] if section.kind != _NOBITS else b""

    @property
    def stored_content(self) -> bytes:
        """What goes into flash, without the build's id, which is a hash of paths and debug info too."""
        stored = (section for section in self.sections if section.is_stored and "build-id" not in section.name)
        return b"".join(map(self.content, stored))

    @property
    def code_size(self) -> int:
        return sum(section.size for section in self.sections if section.is_stored and section.is_code)

    def _first_of_kind(self, kind: int) -> Section | None:
        return next((section for section in self.sections if section.kind == kind), None)

    @property
    def is_dynamic(self) -> bool:
        """Whether a system's loader places it, unlike firmware."""
        return bool(self._first_of_kind(_DYNSYM))

    @cached_property
    def symbols(self) -> list[Symbol]:
        table = self._first_of_kind(_SYMTAB) or self._first_of_kind(_DYNSYM)
        if not table:
            return []
        strings = self.sections[table.link].offset
        indexes = self._first_of_kind(_EXTENDED_INDEXES)
        symbols: list[Symbol] = []
        for row in self._layout("IIIBxH", "IBxHQQ").iter_unpack(self.content(table)):
            name, info, section, value, size = row if self._wide else (row[0], row[3], row[4], row[1], row[2])
            if section == _EXTENDED and indexes:
                [section] = struct.unpack_from(self.byte_order + "I", self.data, indexes.offset + 4 * len(symbols))
            if self.machine == ARM and info & 15 == _FUNCTION:
                value &= ~1  # The lowest bit only says that the code is Thumb.
            text = self._text(strings + name)
            text = text.partition("@")[0] if self.is_linked else text  # A linker appends the symbol's version.
            symbols.append(Symbol(text, value, size, info & 15, info >> 4, section))
        return symbols

    def section_of(self, symbol: Symbol) -> Section:
        """The empty first section stands for none, as for an undefined or absolute symbol."""
        return self.sections[symbol.section if symbol.section < len(self.sections) else 0]

    def code(self, function: Symbol) -> bytes:
        section = self.section_of(function)
        start = section.offset + function.value - section.address
        return self.data[start : start + function.size]

    @cached_property
    def function_symbols(self) -> dict[str, Symbol]:
        return {symbol.name: symbol for symbol in self.symbols if symbol.is_function}

    @cached_property
    def functions(self) -> dict[str, int]:
        """The size of each."""
        return {name: symbol.size for name, symbol in self.function_symbols.items()}

    @cached_property
    def exported(self) -> frozenset[str]:
        return frozenset(symbol.name for symbol in self.symbols if symbol.section and not symbol.is_local)

    @cached_property
    def needed(self) -> frozenset[str]:
        return frozenset(symbol.name for symbol in self.symbols if not symbol.section and not symbol.is_local)

    @cached_property
    def _functions_by_place(self) -> list[tuple[int, int, Symbol]]:
        return sorted((symbol.section, symbol.value, symbol) for symbol in self.symbols if symbol.is_function)

    def _function_at(self, section: int, place: int) -> Symbol | None:
        index = bisect_right(self._functions_by_place, (section, place + 1))
        function = self._functions_by_place[index - 1][2] if index else None
        return function if function and function.section == section and place < function.value + function.size else None

    def relocations(self, section_name: str = "") -> Iterator[Relocation]:
        """Those of the allocated sections, or only of those with this name."""
        shift = 32 if self._wide else 8
        for table in self.sections:
            if table.kind not in (_REL, _RELA) or table.is_allocated or not self.sections[table.info].is_allocated:
                continue
            if section_name and self.sections[table.info].name != section_name:
                continue
            layout = self._layout("IIi", "QQq") if table.kind == _RELA else self._layout("II", "QQ")
            for offset, info, *addend in layout.iter_unpack(self.content(table)):
                if info >> shift:
                    kind = info & 0xFF
                    shortfall = 4 if self.machine == X86_64 and kind in _X86_RELATIVE else 0
                    symbol = self.symbols[info >> shift]
                    yield Relocation(table.info, offset, kind, symbol, addend[0] + shortfall if addend else None)

    @cached_property
    def references(self) -> list[Reference]:
        references = []
        for section, offset, _, target, addend in self.relocations():
            if not target.is_function and self.section_of(target).is_code and (addend is not None or target.name):
                target = self._function_at(target.section, target.value + (addend or 0)) or target
            references.append(Reference(section, self._function_at(section, offset), target))
        return references


def read_image(data: bytes) -> Image:
    if not data.startswith(MAGIC):
        raise CompileError("its output is not ELF, which is all that passlab can measure")
    try:
        return Image(data)
    except (struct.error, IndexError, ValueError):
        raise CompileError("its output is an ELF file whose section headers are missing or cut short") from None
