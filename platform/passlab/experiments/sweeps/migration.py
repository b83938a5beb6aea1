"""Brings a sweep that was stored in format 1, which left its checkpoints to Tune, to format 2."""

import json
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from passlab.agents import storage
from passlab.cluster.sweep_folder import SweepFolder
from passlab.errors import InputError
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.sweeps.names import TrialKeys
from passlab.experiments.sweeps.record import RECORD
from passlab.experiments.sweeps.tuner import suggestions_file
from passlab.experiments.trials import checkpoints
from passlab.experiments.trials.trainable import trial_config
from passlab.experiments.trials.training import ARTIFACTS, STATE
from passlab.tracking.runs import Run


def _trials(folder: Path) -> list[dict[str, Any]]:
    """The trials in the latest of Tune's snapshots that is whole."""
    for path in sorted(folder.glob("experiment_state-*.json"), reverse=True):
        try:
            return [json.loads(trial) for trial, _ in json.loads(path.read_text())["trial_data"]]
        except ValueError:
            continue
    return []


def _latest(folder: Path) -> tuple[Path, int] | None:
    """A trial's latest checkpoint that is whole, and its iteration."""
    for checkpoint in sorted(folder.glob("checkpoint_*"), reverse=True):
        try:
            storage.load(checkpoint / ARTIFACTS / storage.WEIGHTS)
            return checkpoint, int(storage.load(checkpoint / STATE)[1]["spent"]["iterations"])
        except InputError:
            continue
    return None


def migrate(sweep_folder: SweepFolder, record: dict[str, Any], config: SweepConfig, parent: Run) -> None:
    """Writes a checkpoint of the present format for each trial. The old files stay where they are."""
    folder = Path(sweep_folder.root)
    keys = TrialKeys(0)
    trials = _trials(folder)
    for trial in trials:
        key = keys.next(trial_config(trial["config"], config.settings))
        if latest := _latest(folder / trial["trial_id"]):
            checkpoint, iteration = latest
            run = Run.open(parent.client, f"{parent.id}-{key}", key, parent)
            history = [(step, metrics) for step, metrics in run.history() if step <= iteration]
            stored = checkpoints.TrialRecord(trial["config"], history, run.finished)
            checkpoints.write(sweep_folder, key, stored, partial(shutil.copytree, checkpoint, dirs_exist_ok=True))
    sweep_folder.write_json(suggestions_file(0), [trial["config"] for trial in trials])
    sweep_folder.write_json(RECORD, record | {"format": 2})
