"""Reads the user's files within a limit, and writes passlab's own whole or not at all."""

import os
import threading
from collections.abc import Mapping
from pathlib import Path

from passlab.errors import InputError


def read_within(path: Path, megabytes: int) -> bytes:
    """Raises InputError, which names the file, if it cannot be read or is too large. It may be a pipe."""
    limit = megabytes << 20
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size <= limit and len(data := file.read(size or limit + 1)) <= limit:
                return data
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None
    raise InputError(f"{path}: it is larger than the limit of {megabytes} MB")


def write_together(files: Mapping[Path, bytes]) -> None:
    """Replaces the files only once all their new contents are on the disk, so a full disk changes none of them."""
    drafts = {}
    try:
        for number, (path, data) in enumerate(files.items()):
            drafts[path] = path.with_name(f".{os.getpid()}-{threading.get_native_id()}-{number}.draft")
            drafts[path].write_bytes(data)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    """Either the whole file appears, or what was there stays."""
    write_together({path: data})
