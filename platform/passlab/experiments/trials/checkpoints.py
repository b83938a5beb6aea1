"""A trial's checkpoint: one zip file, so that it is replaced whole or not at all.

A long history would be most of that file. So each full part of it is written once, as a file beside the zip, and the
zip holds only the rest. An object store cannot append to a file, but it can do this.
"""

import io
import json
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from passlab.cluster.sweep_folder import SweepFolder
from passlab.errors import PasslabError
from passlab.experiments.trials.training import History

FORMAT = 3
PART_ENTRIES = 500
"""The length of a part of the history. It belongs to the format."""
_RECORD = "trial.json"


@dataclass
class TrialRecord:
    """What a checkpoint holds beside `Training.save`'s files."""

    config: dict[str, Any]
    """The trial's config as Tune sampled it, or as PBT has changed it since."""
    history: History = field(default_factory=list)
    """The metrics of every iteration, since MLflow may lack any of them."""
    done: bool = False
    set_aside: dict[str, str] = field(default_factory=dict)
    adopted: str = ""
    """The last checkpoint of another trial that PBT had this one go on from."""
    history_parts: int = 0
    """How many parts of the history are in files of their own."""


def _part_name(key: str, number: int) -> str:
    return f"{key}.history-{number}.json"


def _read_part(sweep_folder: SweepFolder, key: str, number: int) -> History:
    name = _part_name(key, number)
    try:
        history: History = json.loads(sweep_folder.read(name) or b"")
    except ValueError:
        raise PasslabError(
            f"{sweep_folder.root}/{name} is missing or damaged: restore it, or remove {key}.zip to run the trial afresh"
        ) from None
    return history


def write(sweep_folder: SweepFolder, key: str, record: TrialRecord, save: Callable[[Path], object]) -> None:
    """Stores the record, with the files that `save` writes into the folder that it is given."""
    while len(rest := record.history[record.history_parts * PART_ENTRIES :]) >= PART_ENTRIES:
        sweep_folder.write(_part_name(key, record.history_parts), json.dumps(rest[:PART_ENTRIES]).encode())
        record.history_parts += 1
    data = io.BytesIO()
    with tempfile.TemporaryDirectory() as name, zipfile.ZipFile(data, "w") as archive:
        folder = Path(name)
        save(folder)
        archive.writestr(_RECORD, json.dumps({"format": FORMAT, **vars(record), "history": rest}))
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder))
    sweep_folder.write(f"{key}.zip", data.getvalue())


@contextmanager
def opened(sweep_folder: SweepFolder, key: str) -> Iterator[tuple[TrialRecord, Path] | None]:
    """The record and a folder of the files, or None if the trial has no checkpoint."""
    if (data := sweep_folder.read(f"{key}.zip")) is None:
        yield None
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            zipfile.ZipFile(io.BytesIO(data)).extractall(folder)
        except zipfile.BadZipFile as error:
            raise PasslabError(
                f"{sweep_folder.root}/{key}.zip is damaged ({error}): remove it to run the trial afresh"
            ) from None
        facts = json.loads(Path(folder, _RECORD).read_text())
        if facts.pop("format") > FORMAT:
            raise PasslabError(f"{sweep_folder.root}/{key}.zip is from a newer passlab: upgrade to read it")
        record = TrialRecord(**facts)
        parts = [_read_part(sweep_folder, key, number) for number in range(record.history_parts)]
        record.history = list(chain(*parts, record.history))
        yield record, Path(folder)


def mark_stopped(sweep_folder: SweepFolder, key: str) -> None:
    """Notes that the scheduler has ended a trial, so that a resumed sweep does not take it up again."""
    sweep_folder.write(f"{key}.stopped", b"")


def was_stopped(sweep_folder: SweepFolder, key: str) -> bool:
    return sweep_folder.read(f"{key}.stopped") is not None
