"""Records a build's savings in MLflow."""

import csv
import os
import tempfile
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING

from passlab.apps.shrink.outputs import FIELDS, Shrunk, totals
from passlab.builds import recipes
from passlab.tracking.runs import Run

if TYPE_CHECKING:
    from mlflow import MlflowClient


def _cell(value: object) -> object:
    """So that a spreadsheet takes a name or a message for text, and never for a formula."""
    value = " ".join(value) if isinstance(value, tuple) else value
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def record(client: "MlflowClient", results: Sequence[Shrunk], folder: Path, config: dict[str, object]) -> None:
    run = Run.open(client, os.urandom(16).hex(), "shrink")
    with run.ending(), tempfile.TemporaryDirectory() as name:
        run.describe(config, {"toolchain": " ".join(sorted({result.toolchain for result in results} - {""}))})
        run.log([(0, totals(results))])
        with Path(name, "savings.csv").open("w", newline="", encoding="utf-8", errors="replace") as file:
            csv.writer(file).writerows([FIELDS, *(map(_cell, astuple(result)) for result in results)])
        Path(name, recipes.NAME).write_bytes((folder / recipes.NAME).read_bytes())
        run.attach(Path(name))
