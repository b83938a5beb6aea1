"""Reads the user's files within a limit, and writes passlab's own whole or not at all."""

import os
import threading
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


def write_whole(path: Path, data: bytes) -> None:
    """Either the whole file appears, or what was there stays."""
    draft = path.with_name(f".{os.getpid()}-{threading.get_native_id()}.draft")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
