"""Names a sweep and its trials, and keeps the record by which `--resume` knows it."""

import hashlib
import json
import logging
import re
import secrets
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from passlab import paths
from passlab.cluster.sweep_folder import SweepFolder
from passlab.errors import InputError
from passlab.experiments.configs.sweep import SweepConfig, SweepSettings
from passlab.experiments.configs.trial import TrialConfig
from passlab.experiments.trials.checkpoints import FORMAT
from passlab.redaction import mask_settings

RECORD = "sweep.json"

logger = logging.getLogger(__name__)


def storage(config: SweepConfig) -> str:
    location = config.settings.tune.storage_path or str(paths.home() / "sweeps")
    return location if "://" in location else str(Path(location).expanduser().absolute())


def new_name(stem: str) -> str:
    return f"{_tidy(stem)}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def _tidy(stem: str) -> str:
    return re.sub(r"[^\w.-]+", "-", stem).strip(".-")[:60] or "sweep"


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,99}", name):
        raise InputError(f"--name '{name}': use at most 100 letters, digits, spaces, dots and dashes")
    return name


def choose_name(config: SweepConfig, stem: str, name: str | None, resume: bool) -> str:
    """Without a name, a new sweep is named by its config and the time, and the latest such one is resumed."""
    if name is None and not resume:
        return new_name(stem)
    sweeps = SweepFolder.at(storage(config))
    if name is None:
        pattern = re.escape(_tidy(stem)) + r"-\d{8}-\d{6}-\w{4}"
        name = max((found for found in sweeps.names() if re.fullmatch(pattern, found)), default=new_name(stem))
    exists = (sweeps / check_name(name)).read(RECORD) is not None
    if resume and not (sweeps / name).names():  # as after a kill in its first moments
        logger.warning("there is nothing to resume, so sweep '%s' starts afresh", name)
    if exists and not resume:
        raise InputError(f"there is already a sweep '{name}': add --resume, or give another --name")
    return name


def _essence(config: dict[str, Any]) -> dict[str, Any]:
    """Without the pool, which may differ between attempts, and without the settings that have their defaults."""
    shared = SweepSettings.model_fields
    tune = SweepSettings.parse({"tune": config["tune"]}).tune.model_dump(exclude={"storage_path"})
    return {k: v for k, v in config.items() if k != "pool" and (v or k not in shared)} | {"tune": tune}


def _flags_digest(flags: Sequence[str], key: str) -> str:
    """Stands in for the flags' secrets. It is salted and slow, so that they cannot be guessed from it in bulk."""
    return hashlib.scrypt(json.dumps(list(flags)).encode(), salt=key.encode(), n=2**14, r=8, p=1).hex()


def _without_secrets(record: dict[str, Any]) -> dict[str, Any]:
    flags = record["config"].get("flags", [])
    digest = {"flags_digest": _flags_digest(flags, record["key"])} if mask_settings(flags) != flags else {}
    return record | {"config": mask_settings(record["config"])} | digest


def claim(sweep_folder: SweepFolder, config: SweepConfig, corpus: str) -> dict[str, Any]:
    """The sweep's record, which is written if the sweep is new. One that goes on must be the one that was started."""
    new = {"format": FORMAT, "key": secrets.token_hex(16), "config": config.dump(), "corpus": corpus}
    found = sweep_folder.read_json(RECORD)
    if found is not None and not (isinstance(found, dict) and found.keys() >= new.keys()):
        raise sweep_folder.damaged(RECORD)
    stored: dict[str, Any] = found or new
    if stored["format"] > FORMAT:
        raise InputError(f"{sweep_folder.root}: this sweep is from a newer passlab; upgrade to resume it")
    stored = _without_secrets(stored)  # an earlier passlab stored the flags as they were given
    given = _without_secrets(new | {"key": stored["key"]})
    same = {
        "config": _essence(stored["config"]) == _essence(given["config"]),
        "value for a -D flag": stored.get("flags_digest") == given.get("flags_digest"),
        "corpus": stored["corpus"] == corpus,
    }
    for part, equal in same.items():
        if not equal:
            raise InputError(
                f"this sweep was started with another {part}: see {sweep_folder.root}/{RECORD}, or drop --resume"
            )
    if stored != found:
        sweep_folder.write_json(RECORD, stored)
    return stored


class Keys:
    """Names a step's trials by their configs, so that every attempt at the sweep gives them the same names."""

    def __init__(self, step: int) -> None:
        self._prefix, self._copies = f"step{step}-" if step else "", Counter[str]()

    def next(self, config: TrialConfig) -> str:
        digest = hashlib.sha256(json.dumps(config.model_dump(mode="json"), sort_keys=True).encode()).hexdigest()[:16]
        self._copies[digest] += 1
        return f"{self._prefix}{digest}-{self._copies[digest]}"
