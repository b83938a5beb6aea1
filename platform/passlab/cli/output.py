"""Results go to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.table import Table


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_json(records: Iterable[dict[str, Any]]) -> None:
    for record in records:
        print(json.dumps(record), flush=True)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> "Table":
    """A column whose name starts with > is aligned right. Cells are text, never markup."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in columns:
        result.add_column(
            column.lstrip(">"), justify="right" if column[:1] == ">" else "left", overflow="fold"
        )
    for row in rows:
        result.add_row(*(Text(str(cell)) for cell in row))
    return result


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console

    console = Console(width=None if sys.stdout.isatty() else 1000)
    with console.capture() as capture:
        console.print(table(columns, rows))
    print("\n".join(line.rstrip() for line in capture.get().splitlines()), flush=True)
