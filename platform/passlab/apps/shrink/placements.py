"""Reads from the user's own image what the linker does with each object."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from passlab.builds.elf import RISCV, Image, read_image
from passlab.builds.linking import Link
from passlab.builds.liveness import Placement, unwind_tables
from passlab.builds.tools import CompileError

_EXPORTS_ALL = re.compile(r"--?(shared|export-dynamic)|-E")
_A_REGISTER_SAVER = "__riscv_save_0"
# No file's search sees the bytes of those routines, so they must cost less than this share of the image's code.
_SAVERS_USUAL_GAIN = 0.04


def _section_of_register_savers(link: Link, objects: Mapping[Path, bytes], own: Image) -> str | None:
    """Where the link puts the routines that RISC-V's -msave-restore calls, if it has them at a fair price."""
    if own.machine != RISCV:
        return None
    try:
        image = link.examine(objects, [f"-Wl,--undefined={_A_REGISTER_SAVER}"]).image
    except CompileError:
        return None
    if image.size - own.size > _SAVERS_USUAL_GAIN * own.code_size:
        return None
    savers = (symbol for symbol in image.symbols if symbol.name == _A_REGISTER_SAVER and symbol.section)
    return next((image.section_of(symbol).name for symbol in savers), None)


def _duplicates(link: Link, defined: Mapping[Path, frozenset[str]]) -> dict[Path, frozenset[str]]:
    """The symbols of each object that an earlier one on the command line defines too."""
    seen: set[str] = set()
    duplicates = {}
    for path in dict.fromkeys(path for path in link.named_paths if path in defined):
        duplicates[path] = defined[path] & seen
        seen |= defined[path]
    # A member of an archive comes after those, and need not be linked at all.
    return {path: duplicates.get(path, defined[path] & seen) for path in defined}


def _used_only_within(link: Link, own: Image, images: Mapping[Path, Image]) -> dict[Path, set[str]]:
    """The functions of each object that only it calls. Once their calls are inlined, the linker collects them."""
    if "--gc-sections" not in link.plan.linker or any(map(_EXPORTS_ALL.fullmatch, link.plan.linker)):
        return {path: set() for path in images}
    users = defaultdict(set)
    tables = unwind_tables(own)
    for section, function, target in own.references:
        if function != target and section not in tables:
            users[target.name].add(function.name if function else "")
    return {
        path: {name for name in image.exported & users.keys() if {name, *users[name]} <= image.functions.keys()}
        for path, image in images.items()
    }


def find_placements(
    link: Link, objects: Mapping[Path, bytes], lto_paths: set[Path], own: Image
) -> dict[Path, Placement]:
    """`own` is the image of the objects, with its relocations. Those at `lto_paths` have no code yet."""
    kept = {symbol.name for symbol in own.symbols if symbol.section}
    sections = {name: own.section_of(symbol).name for name, symbol in own.function_symbols.items()}
    savers = _section_of_register_savers(link, objects, own)
    images = {path: read_image(data) for path, data in objects.items() if path not in lto_paths}
    defined = {path: images[path].exported if path in images else frozenset() for path in objects}
    inner = _used_only_within(link, own, images)
    duplicates = _duplicates(link, defined)
    placements = {}
    for path, names in defined.items():
        # Code that the linker script puts elsewhere, as in RAM, must not come to depend on those routines.
        is_beside_savers = savers is not None and all(sections.get(name, savers) == savers for name in names)
        placements[path] = Placement(
            dropped=tuple(sorted((names - kept) | inner.get(path, set()))),
            is_relaxed="--no-relax" not in link.plan.linker,
            has_register_savers=is_beside_savers,
            duplicates=tuple(sorted(duplicates[path])),
            is_known=True,
        )
    return placements
