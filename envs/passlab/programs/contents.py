"""Compares source files by their text and that of the user's headers, which needs no compiler."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from passlab.programs.dataset import Source

_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*["<]([^">\n\0]+)')
_FOLDER_FLAG = re.compile(r"(?:-I|-isystem|-iquote|-idirafter)(.*)")
_MOST_BYTES = 256 << 20


@cache
def _include_folders(flags: tuple[str, ...]) -> tuple[str, ...]:
    """The folders that the flags add to the search for headers, whether given as `-Ifolder` or as `-I folder`."""
    matches = zip(map(_FOLDER_FLAG.fullmatch, flags), [*flags[1:], ""], strict=False)
    return tuple(match[1] or following for match, following in matches if match)


def _read(path: str) -> bytes:
    """A file that cannot be read counts as empty. The compiler will say what is wrong with it."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123 (a Path takes as long to make as a small file does to read)
            return file.read(min(os.fstat(file.fileno()).st_size, _MOST_BYTES))
    except OSError:
        return b""


class _Headers:
    """Finds each header once, however many files include it."""

    def __init__(self) -> None:
        self._searched: set[tuple[bytes, str]] = set()

    def included_by(self, path: str, text: bytes, folders: Sequence[str]) -> Iterator[bytes]:
        """The text of each header that the file may include, directly or not, and that has not been given before."""
        waiting = [(path, text)]
        while waiting:
            path, text = waiting.pop()
            for name in _INCLUDE.findall(text):
                for folder in (path.rpartition("/")[0], *folders):
                    if (name, folder) in self._searched:
                        continue
                    self._searched.add((name, folder))
                    header = os.path.realpath(f"{folder}/{os.fsdecode(name)}")
                    if os.path.isfile(header):  # noqa: PTH113
                        waiting.append((header, _read(header)))
                        yield waiting[-1][1]


def copies_among(sources: Iterable[Source], originals: Sequence[Source]) -> set[str]:
    """The URIs of the sources that have the same text as one of the originals."""
    if not originals:
        return set()
    texts = {hash(_read(str(source.path))) for source in originals}
    return {source.uri for source in sources if hash(_read(str(source.path))) in texts}


def content_hash(sources: Iterable[Source]) -> str:
    """Depends on the files' content and order, and not on where their folder lies."""
    digest = hashlib.sha256()
    headers = _Headers()
    for source in sources:
        path = str(source.path)
        text = _read(path)
        for part in (text, *headers.included_by(path, text, _include_folders(source.flags))):
            digest.update(b"%d " % len(part) + part)
    return digest.hexdigest()
