"""Writes CSV files that a spreadsheet opens as data."""

import csv
import io
from collections.abc import Iterable


def _as_text(cell: object) -> object:
    """A spreadsheet would run a name or a message that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def to_csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    return text.getvalue().encode(errors="replace")
