"""A trial's checkpoint: one zip file, so that it is replaced whole or not at all."""

import io
import json
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from passlab.cluster.sweep_folder import SweepFolder
from passlab.errors import PasslabError
from passlab.experiments.trials.training import History

FORMAT = 2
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
    _encoded: list[str] = field(default_factory=list, init=False, repr=False, compare=False)

    def dumps(self) -> str:
        """The record as JSON. Each entry of the history is encoded only once, which matters in a long trial."""
        self._encoded += map(json.dumps, self.history[len(self._encoded) :])
        facts = {name: value for name, value in vars(self).items() if name not in ("history", "_encoded")}
        return f'{{"history": [{", ".join(self._encoded)}], {json.dumps({"format": FORMAT, **facts})[1:]}'


def write(sweep_folder: SweepFolder, key: str, record: TrialRecord, save: Callable[[Path], object]) -> None:
    """Stores the record, with the files that `save` writes into the folder that it is given."""
    data = io.BytesIO()
    with tempfile.TemporaryDirectory() as name, zipfile.ZipFile(data, "w") as archive:
        folder = Path(name)
        save(folder)
        archive.writestr(_RECORD, record.dumps())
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
        yield TrialRecord(**facts), Path(folder)


def mark_stopped(sweep_folder: SweepFolder, key: str) -> None:
    """Notes that the scheduler has ended a trial, so that a resumed sweep does not take it up again."""
    sweep_folder.write(f"{key}.stopped", b"")


def was_stopped(sweep_folder: SweepFolder, key: str) -> bool:
    return sweep_folder.read(f"{key}.stopped") is not None
