"""Results go to standard output, and everything else to standard error."""

import json
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from passlab.errors import InputError


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def make_folder(folder: Path | None) -> None:
    """Creates an output folder and checks that it can be written. Call it before the work, so that none is lost."""
    if folder:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise InputError(
                f"{folder}: cannot write in this folder ({error.strerror}): choose another with -o"
            ) from None


def print_json(records: Iterable[dict[str, Any]]) -> None:
    for record in records:
        print(json.dumps(record), flush=True)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A plain table, since Rich is too slow for thousands of rows. A column named as in `>cost` is aligned right."""
    cells = [
        [name.lstrip(">") for name in columns],
        *([" ".join(str(cell).splitlines()) for cell in row] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    style = "  ".join(f"{{:{'>' if name[:1] == '>' else '<'}{n}}}" for name, n in zip(columns, widths, strict=True))
    header, *lines = (style.format(*row).rstrip() for row in cells)
    return "\n".join([header, "─" * max(map(len, [header, *lines])), *lines])


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(table(columns, rows), flush=True)
