"""sweep.json, the record by which `--resume` knows that it has the sweep that was started."""

import hashlib
import json
import secrets
from typing import Any

from passlab.cluster.sweep_folder import SweepFolder
from passlab.errors import InputError
from passlab.experiments.configs.sweep import SweepConfig, SweepSettings
from passlab.experiments.trials.checkpoints import FORMAT
from passlab.redaction import mask_settings

RECORD = "sweep.json"


def _comparable(config: dict[str, Any]) -> dict[str, Any]:
    """A config without what may differ between attempts: the pool, the storage, and settings left at their defaults."""
    shared = SweepSettings.model_fields
    tune = SweepSettings.parse({"tune": config["tune"]}).tune.model_dump(exclude={"storage_path"})
    given = {key: value for key, value in config.items() if key != "pool" and (value or key not in shared)}
    return given | {"tune": tune}


def _without_secrets(record: dict[str, Any]) -> dict[str, Any]:
    """A digest stands in for the flags' secrets. It is salted and slow, so that guesses at them are costly."""
    masked = record | {"config": mask_settings(record["config"])}
    flags = record["config"].get("flags")
    if masked["config"].get("flags") != flags:
        digest = hashlib.scrypt(json.dumps(flags).encode(), salt=record["key"].encode(), n=2**14, r=8, p=1)
        masked["flags_digest"] = digest.hex()
    return masked


def has_lists(sweep_folder: SweepFolder) -> bool:
    """Whether this is a sweep from before format 3, whose trials draw from lists of programs that are all loaded."""
    found = sweep_folder.read_json(RECORD)
    return isinstance(found, dict) and found.get("format") in (1, 2)


def claim(sweep_folder: SweepFolder, config: SweepConfig, corpus: str) -> dict[str, Any]:
    """The sweep's record, which is written if the sweep is new. Raises InputError if it is another sweep's."""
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
        "config": _comparable(stored["config"]) == _comparable(given["config"]),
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
