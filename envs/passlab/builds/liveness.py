"""Predicts what a linker makes of an object: which sections it collects, and which calls it shortens."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from passlab.builds.choices import SAVE_RESTORE, Choices
from passlab.builds.elf import RISCV, Image

_COLLECTABLE = re.compile(r"\.(text|s?rodata|s?data|s?bss|gcc_except_table|ARM\.extab)(\..*)?")
# A call on RISC-V is two instructions in an object, and one in an image of up to a megabyte.
_RISCV_CALLS = (18, 19)
_BYTES_RELAXED = 4


def _unwind_tables(image: Image) -> set[int]:
    return {number for number, each in enumerate(image.sections) if each.name.startswith((".eh_frame", ".ARM.exidx"))}


def _live_sections(image: Image, dropped: Collection[str]) -> Collection[int]:
    if image.exported.isdisjoint(dropped):
        return range(len(image.sections))
    refers_to = defaultdict(set)
    for relocation in image.relocations():
        refers_to[relocation.section].add(relocation.symbol.section)
    # An unwind table refers to every function, and keeps none of them.
    tables = _unwind_tables(image)
    gone = set(dropped)
    frontier = {symbol.section for symbol in image.symbols if not symbol.is_local and symbol.name not in gone}
    frontier |= {number for number, each in enumerate(image.sections) if not _COLLECTABLE.fullmatch(each.name)}
    live: set[int] = set()
    while frontier := frontier - live - tables:
        live |= frontier
        frontier = {target for section in frontier for target in refers_to[section]}
    return live


@dataclass(frozen=True)
class Placement:
    """What is known about how an object is linked. The default is for an object whose link is unknown."""

    dropped: tuple[str, ...] = ()
    """Its global symbols that the linker leaves out of the image."""
    is_relaxed: bool = False
    """Whether the linker shortens its calls."""
    has_register_savers: bool = False
    """Whether its code may call the routines that RISC-V's -msave-restore needs."""

    def allowed(self, choices: Choices) -> Choices:
        return tuple(choice for choice in choices if choice != SAVE_RESTORE or self.has_register_savers)

    def functions(self, image: Image) -> dict[str, int]:
        """The size of each function of the object that stays in the image."""
        live = _live_sections(image, self.dropped)
        return {name: symbol.size for name, symbol in image.function_symbols.items() if symbol.section in live}

    def size(self, image: Image) -> int:
        """The bytes that the object adds to the image."""
        live = _live_sections(image, self.dropped)
        kept = [section for number, section in enumerate(image.sections) if number in live and section.is_stored]
        size = sum(section.size for section in kept)
        if self.is_relaxed and image.machine == RISCV:
            calls = (each for each in image.relocations() if each.kind in _RISCV_CALLS and each.section in live)
            size -= _BYTES_RELAXED * sum(1 for _ in calls)
        if not any(section.size for section in kept if section.is_code):
            return size
        functions = image.function_symbols.values()
        live_share = sum(symbol.section in live for symbol in functions) / max(len(functions), 1)
        tables = (image.sections[number] for number in _unwind_tables(image) if number not in live)
        return size + round(live_share * sum(table.size for table in tables))
