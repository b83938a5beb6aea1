"""Predicts what a linker makes of an object: which sections it collects, and which calls it shortens."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from passlab.builds.choices import SAVE_RESTORE, Choices
from passlab.builds.elf import RISCV, Image
from passlab.builds.footprint import section_footprints
from passlab.builds.unwind_entries import function_bytes

_COLLECTABLE = re.compile(r"\.(text|s?rodata|s?data|s?bss|gcc_except_table|ARM\.extab)(\..*)?")
# A call on RISC-V is two instructions in an object, and one in an image of up to a megabyte.
_RISCV_CALLS = (18, 19)
_BYTES_RELAXED = 4


def unwind_tables(image: Image) -> set[int]:
    """The numbers of the sections that refer to every function, and keep none of them."""
    return {number for number, each in enumerate(image.sections) if each.name.startswith((".eh_frame", ".ARM.exidx"))}


@dataclass(frozen=True)
class Placement:
    """What is known about how an object is linked. The default is for an object whose link is unknown."""

    dropped: tuple[str, ...] = ()
    """Its global symbols that the linker leaves out of the image, unless the object itself refers to them."""
    is_relaxed: bool = False
    """Whether the linker shortens its calls."""
    has_register_savers: bool = False
    """Whether its code may call the routines that RISC-V's -msave-restore needs."""
    duplicates: tuple[str, ...] = ()
    """Its global symbols that an earlier object defines too, such as inline functions. The linker keeps that copy."""
    is_known: bool = False
    """Whether there is a link. Without one, the cost is the size of the object itself."""

    def allowed(self, choices: Choices) -> Choices:
        return tuple(choice for choice in choices if choice != SAVE_RESTORE or self.has_register_savers)

    def _live_sections(self, image: Image) -> Collection[int]:
        duplicates = set(self.duplicates)
        copies = {
            symbol.section
            for symbol in (image.symbols if duplicates else ())
            if symbol.name in duplicates and image.section_of(symbol).is_in_group
        }
        if image.exported.isdisjoint(self.dropped) and not copies:
            return range(len(image.sections))
        refers_to = defaultdict(set)
        for relocation in image.relocations():
            refers_to[relocation.section].add(relocation.symbol.section)
        ignored = unwind_tables(image) | copies
        dropped = set(self.dropped)
        frontier = {symbol.section for symbol in image.symbols if not symbol.is_local and symbol.name not in dropped}
        frontier |= {number for number, each in enumerate(image.sections) if not _COLLECTABLE.fullmatch(each.name)}
        live: set[int] = set()
        while frontier := frontier - live - ignored:
            live |= frontier
            frontier = {target for section in frontier for target in refers_to[section]}
        return live

    def functions(self, image: Image) -> dict[str, int]:
        """The bytes of each function of the object that stays in the image, with its unwind entry."""
        live = self._live_sections(image)
        sizes = function_bytes(image)
        return {name: sizes[name] for name, symbol in image.function_symbols.items() if symbol.section in live}

    def size(self, image: Image) -> int:
        """The bytes that the object adds to the image."""
        live = self._live_sections(image)
        sizes = {number: section.size for number, section in enumerate(image.sections) if section.is_stored}
        if self.is_known:
            sizes = section_footprints(image)
        size = sum(sizes[number] for number in sizes if number in live)
        if self.is_relaxed and image.machine == RISCV:
            calls = (each for each in image.relocations() if each.kind in _RISCV_CALLS and each.section in live)
            size -= _BYTES_RELAXED * sum(1 for _ in calls)
        if not any(sizes[number] for number in sizes if number in live and image.sections[number].is_code):
            return size
        functions = image.function_symbols.values()
        live_share = sum(symbol.section in live for symbol in functions) / max(len(functions), 1)
        tables = sum(sizes.get(number, 0) for number in unwind_tables(image) if number not in live)
        return size + round(live_share * tables)
