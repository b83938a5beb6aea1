"""The folders in which passlab keeps its files."""

import hashlib
import os
from contextlib import AbstractContextManager
from pathlib import Path

import platformdirs

from passlab.errors import InputError


def _folder(variable: str, default: Path) -> Path:
    folder = Path(os.environ.get(variable) or default).expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def home() -> Path:
    """The folder of runs and checkpoints, which cannot be made again."""
    return _folder("PASSLAB_HOME", platformdirs.user_data_path("passlab"))


def cache() -> Path:
    """The folder of toolchains and datasets. It is safe to delete while passlab is not running."""
    return _folder("PASSLAB_CACHE", platformdirs.user_cache_path("passlab"))


def exclusively(key: str, title: str) -> AbstractContextManager[object]:
    """Takes this machine's lock on `key` for a `with` block. Raises InputError about `title` if it is held."""
    from filelock import FileLock, Timeout

    path = home() / "locks" / hashlib.sha256(os.fsencode(key)).hexdigest()[:16]
    try:
        return FileLock(path).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{title} is still running in another process") from None
