"""Predicts what a linker keeps of an object when it collects unused sections."""

import re
from collections import defaultdict
from collections.abc import Set

from passlab.builds.elf import Image

_COLLECTABLE = re.compile(r"\.(text|s?rodata|s?data|s?bss|gcc_except_table|ARM\.extab)(\..*)?")


def live_size(image: Image, dropped: Set[str]) -> int:
    """The object's bytes in an image from which the linker has dropped these of its global symbols."""
    if not dropped & image.exported:
        return image.size
    refers_to = defaultdict(set)
    for section, _, target, _ in image.relocations():
        refers_to[section].add(target.section)
    # An unwind table refers to every function, and keeps none of them.
    tables = {number for number, each in enumerate(image.sections) if each.name.startswith((".eh_frame", ".ARM.exidx"))}
    frontier = {symbol.section for symbol in image.symbols if not symbol.is_local and symbol.name not in dropped}
    frontier |= {number for number, each in enumerate(image.sections) if not _COLLECTABLE.fullmatch(each.name)}
    live: set[int] = set()
    while frontier := frontier - live - tables:
        live |= frontier
        frontier = {target for section in frontier for target in refers_to[section]}
    kept = [section for number, section in enumerate(image.sections) if number in live and section.is_stored]
    if not any(section.size for section in kept if section.is_code):
        return sum(section.size for section in kept)
    functions = image.function_symbols.values()
    live_share = sum(symbol.section in live for symbol in functions) / max(len(functions), 1)
    return sum(section.size for section in kept) + round(live_share * sum(image.sections[n].size for n in tables))
