"""Where passlab keeps things."""

import os
from pathlib import Path

import platformdirs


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
