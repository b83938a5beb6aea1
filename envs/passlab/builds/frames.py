"""Reads the sizes of stack frames, in the two forms that compilers report them in."""

import re
from collections.abc import Mapping
from pathlib import Path

from passlab.builds.elf import ARM, Image

Frames = dict[str, int]
"""The bytes of stack that each function takes."""

_USAGE_LINE = re.compile(r".*?(?::\d+)*:(?!:)([^:\t].*)\t(\d+)\t")


def frames_in_folder(folder: Path) -> Frames:
    """From the files that -fstack-usage wrote there. A link to a file of the user's is none of those."""
    paths = (path for path in folder.glob("*.su") if not path.is_symlink())
    rows = (_USAGE_LINE.match(line) for path in paths for line in path.read_text("latin-1").splitlines())
    return {row[1]: int(row[2]) for row in rows if row}


def frames_in_image(image: Image) -> Frames:
    """From LLVM's .stack_sizes, in which each function has its address and then its frame's size in LEB128."""
    names = {symbol.value: name for name, symbol in image.function_symbols.items()}
    table = b"".join(image.content(section) for section in image.sections if section.name == ".stack_sizes")
    entry = rb"(.{%d})([\x80-\xff]*.)" % image.address_bytes
    frames = {}
    for address_bytes, size_bytes in re.findall(entry, table, re.DOTALL):
        address = int.from_bytes(address_bytes, "little" if image.byte_order == "<" else "big")
        name = names.get(address & ~1 if image.machine == ARM else address)
        if name:
            frames[name] = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(size_bytes))
    return frames


def stack_growth(before: Mapping[str, int], after: Mapping[str, int]) -> dict[str, int]:
    """The bytes by which each frame has grown, for those that have."""
    return {name: size - before[name] for name, size in after.items() if size > before.get(name, size)}
