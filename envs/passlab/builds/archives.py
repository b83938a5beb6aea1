"""Reads the members of a static library, and writes one again with some of them replaced."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from passlab.builds.tools import Runner

_REGULAR = b"!<arch>\n"
_THIN = b"!<thin>\n"
_HEADER_BYTES = 60
_INDEXES = (b"/", b"/SYM64/")
_LONG_NAMES = b"//"


class Member(NamedTuple):
    name: str
    content: bytes


def read_members(path: Path) -> list[Member]:
    """The members of an archive in the GNU format, thin or not. Any other file has none."""
    data = path.read_bytes()
    if not data.startswith((_REGULAR, _THIN)):
        return []
    members = []
    long_names = b""
    offset = len(_REGULAR)
    while offset + _HEADER_BYTES <= len(data):
        name = data[offset : offset + 16].rstrip()
        size = int(data[offset + 48 : offset + 58])
        offset += _HEADER_BYTES
        content = data[offset : offset + size]
        is_table = name == _LONG_NAMES or name in _INDEXES
        if is_table or data.startswith(_REGULAR):
            offset += size + size % 2
        if name == _LONG_NAMES:
            long_names = content
        if is_table:
            continue
        if name.startswith(b"/"):
            name = long_names[int(name[1:].rstrip(b" /")) :].partition(b"\n")[0]
        member = Path(name.removesuffix(b"/").decode(errors="surrogateescape"))
        members.append(Member(member.name, (path.parent / member).read_bytes() if data.startswith(_THIN) else content))
    return members


def write_archive(path: Path, members: Sequence[Member], archiver: Sequence[str], scratch: Path) -> None:
    """Two members may have one name, so each is laid out in a folder of its own below `scratch`."""
    files = [scratch / str(number) / member.name for number, member in enumerate(members)]
    for file, member in zip(files, members, strict=True):
        file.parent.mkdir(parents=True)
        file.write_bytes(member.content)
    Runner().run([archiver[0], "qcsD", *archiver[1:], str(path), *map(str, files)])
