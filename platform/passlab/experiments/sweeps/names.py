"""Names a sweep and its trials, and finds where a sweep's files go."""

import hashlib
import json
import logging
import re
import secrets
import time
from collections import Counter
from pathlib import Path
from urllib.parse import quote, urlsplit

from passlab import paths
from passlab.cluster.sweep_folder import SweepFolder
from passlab.errors import InputError
from passlab.experiments.configs import spaces
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.configs.trial import TrialConfig
from passlab.experiments.sweeps.record import RECORD
from passlab.tracking.runs import flatten

logger = logging.getLogger(__name__)


def _storage(config: SweepConfig) -> str:
    """The folder or URI under which each sweep has a folder of its own."""
    location = config.settings.tune.storage_path or str(paths.home() / "sweeps")
    return location if "://" in location else str(Path(location).expanduser().absolute())


def location_of(config: SweepConfig, name: str) -> str:
    """The path or URI of a sweep's folder."""
    storage = _storage(config)
    uri = urlsplit(storage)
    if not uri.scheme:
        return f"{storage}/{name}"
    return uri._replace(path=f"{uri.path.rstrip('/')}/{quote(name)}").geturl()


def _tidy(stem: str) -> str:
    return re.sub(r"[^\w.-]+", "-", stem).strip(".-")[:60] or "sweep"


def new_name(stem: str) -> str:
    return f"{_tidy(stem)}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,99}", name):
        raise InputError(f"--name '{name}': use at most 100 letters, digits, spaces, dots and dashes")
    return name


def choose_name(config: SweepConfig, stem: str, name: str | None, resume: bool) -> str:
    """Without a `name`, a new sweep is named by its config file's `stem` and the time, and the latest is resumed."""
    if name is None and not resume:
        return new_name(stem)
    sweeps = SweepFolder.at(_storage(config))
    if name is None:
        pattern = re.escape(_tidy(stem)) + r"-\d{8}-\d{6}-\w{4}"
        name = max((found for found in sweeps.names() if re.fullmatch(pattern, found)), default=new_name(stem))
    files = (sweeps / check_name(name)).names()
    if resume and not files:  # as after a kill in its first moments
        logger.warning("there is nothing to resume, so sweep '%s' starts afresh", name)
    if RECORD in files and not resume:
        raise InputError(f"there is already a sweep '{name}': add --resume, or give another --name")
    return name


def trial_label(config: TrialConfig, sweep: SweepConfig) -> str:
    """The trial's agent, and each of its values that the sweep varies, apart from the seed."""
    values = dict(flatten(config.model_dump(mode="json")))
    # These two say what an `es` or an `rllib` agent is, so they are shown even if they do not vary.
    varied = {"agent.strategy", "agent.algorithm"} | {key for key, *_ in spaces.find(sweep.space)}
    for example in sweep.examples:
        if example.agent.name == config.agent.name:
            varied |= {key for key, value in flatten(example.model_dump(mode="json")) if values.get(key) != value}
    agents = dict.fromkeys(config.agent_of(stage).name for stage in range(len(config.stages)))
    words = [", ".join(agents)]
    for key, value in values.items():
        if key in varied - {"seed", "agent.name"}:
            text = f"{value:.3g}" if isinstance(value, float) else value
            words.append(f"{key.removeprefix('agent.')}={text}")
    return " ".join(words)


class TrialKeys:
    """Names a step's trials by their configs, so that every attempt at the sweep gives them the same names."""

    def __init__(self, step: int) -> None:
        self._prefix = f"step{step}-" if step else ""
        self._copies = Counter[str]()

    def next(self, config: TrialConfig) -> str:
        digest = hashlib.sha256(json.dumps(config.model_dump(mode="json"), sort_keys=True).encode()).hexdigest()[:16]
        self._copies[digest] += 1
        return f"{self._prefix}{digest}-{self._copies[digest]}"

    def with_checkpoints(self, sweep_folder: SweepFolder) -> list[str]:
        """The keys of this step's trials that an earlier attempt has started."""
        matches = (re.fullmatch(rf"({self._prefix}[0-9a-f]+-\d+)\.zip", name) for name in sweep_folder.names())
        return [match[1] for match in matches if match]
