"""Tells the user what the launcher has not applied."""

import os
import sys
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path

# A notice that applies to the whole build is printed again only after this long.
_QUIET_SECONDS = 60


def say(subject: str, reason: str) -> None:
    print(f"passlab-cc: {subject}: {reason}", file=sys.stderr)


def is_news(facts: str) -> bool:
    """Whether the notice is due. Each file has its own launcher, so they share a marker on disk."""
    marker = Path(tempfile.gettempdir(), f"passlab-cc-{os.getuid()}-{zlib.crc32(os.fsencode(facts)):08x}")
    has_lapsed = True
    with suppress(OSError):
        try:
            marker.mkdir()
        except FileExistsError:
            has_lapsed = time.time() - marker.lstat().st_mtime > _QUIET_SECONDS
            if has_lapsed:
                os.utime(marker, follow_symlinks=False)
    return has_lapsed
