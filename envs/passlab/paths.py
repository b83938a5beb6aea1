"""Where passlab keeps things."""

import hashlib
import os
from pathlib import Path
from typing import Any

import platformdirs

from passlab.errors import InputError


def _folder(variable: str, default: Path) -> Path:
    folder = Path(os.environ.get(variable) or default).expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def home() -> Path:
    """Runs and checkpoints: what cannot be made again."""
    return _folder("PASSLAB_HOME", platformdirs.user_data_path("passlab"))


def cache() -> Path:
    """Toolchains and datasets: what can be deleted at any quiet moment."""
    return _folder("PASSLAB_CACHE", platformdirs.user_cache_path("passlab"))


def exclusively(what: str, title: str) -> Any:
    """A lock for a `with` block. Raises InputError if another process of this machine holds it."""
    from filelock import FileLock, Timeout

    try:
        return FileLock(home() / "locks" / hashlib.sha256(os.fsencode(what)).hexdigest()[:16]).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{title} is still running in another process") from None
