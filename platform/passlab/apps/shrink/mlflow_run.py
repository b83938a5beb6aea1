"""Records a build's savings in MLflow."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from passlab.apps.shrink.results import Shrunk, ShrunkImage, totals
from passlab.spreadsheets import to_csv
from passlab.tracking.runs import Run

if TYPE_CHECKING:
    from mlflow import MlflowClient


def record(
    client: MlflowClient,
    project: str,
    results: Sequence[Shrunk | ShrunkImage],
    attachments: Sequence[Path],
    config: dict[str, object],
    tags: dict[str, str],
) -> None:
    files = [result for result in results if isinstance(result, Shrunk)]
    run = Run.open(client, os.urandom(16).hex(), f"shrink {project}")
    with run.ending(), tempfile.TemporaryDirectory() as folder:
        run.describe(config, tags)
        run.log([(0, totals(results))])
        rows = (vars(result) | {"choices": " ".join(result.choices)} for result in files)
        table = [[field.name for field in fields(Shrunk)], *(row.values() for row in rows)]
        Path(folder, "savings.csv").write_bytes(to_csv(table))
        for path in attachments:
            shutil.copy(path, folder)
        run.attach(Path(folder))
