"""Shares out an object's bytes among its functions. The object must have a section for each function."""

import re
from collections import Counter, defaultdict

from passlab.builds.elf import Image
from passlab.builds.footprint import section_footprints
from passlab.builds.unwind_entries import unwind_bytes

_OF_A_FUNCTION = re.compile(
    r"\.(?:text|rodata|gcc_except_table|ARM\.ex(?:idx|tab)\.text)\.(?:startup\.|unlikely\.)?(.+)"
)
_OUTLINED = "OUTLINED_FUNCTION_"


def bytes_by_function(image: Image) -> dict[str, float]:
    """Each function's code, jump tables and unwind tables, with an even share of any outlined code that it calls."""
    owners = {}
    for number, section in enumerate(image.sections):
        found = _OF_A_FUNCTION.fullmatch(section.name)
        if found and section.is_stored and found[1] in image.functions:
            owners[number] = found[1]
    sizes: dict[str, float] = defaultdict(float, unwind_bytes(image))
    footprints = section_footprints(image)
    for number, name in owners.items():
        sizes[name] += footprints[number]

    users: dict[str, Counter[str]] = defaultdict(Counter)
    for number, _, _, target, _ in image.relocations():
        name = owners.get(target.section, "")
        if name.startswith(_OUTLINED) and image.sections[number].is_code and number in owners:
            users[name][owners[number]] += 1
    for outlined, calls in users.items():
        size = sizes.pop(outlined)
        for name, count in calls.items():
            sizes[name] += size * count / calls.total()
    return dict(sizes)
