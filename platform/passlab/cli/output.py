"""Results go to standard output, and everything else to standard error."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from passlab.errors import InputError

if TYPE_CHECKING:
    from rich.table import Table


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def make_folder(folder: Path | None) -> None:
    """Before the work, so that none is lost to a folder that cannot be written."""
    if folder:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise InputError(
                f"{folder}: cannot write in this folder ({error.strerror}): choose another with -o"
            ) from None


@contextmanager
def counting(title: str) -> Iterator[Callable[[int, int], None]]:
    """Takes (done, total), and shows a bar on a terminal, or a line at each tenth elsewhere."""
    from rich.console import Console
    from rich.progress import Progress

    progress = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, tenths = progress.add_task(title), set()

    def update(done: int, total: int) -> None:
        if sys.stderr.isatty():
            progress.start()  # not before now, since an install draws progress bars of its own
            progress.update(task, completed=done, total=total)
        elif (tenth := 10 * done // total) not in tenths:
            tenths.add(tenth)
            say(f"{title}: {done} of {total}")

    try:
        yield update
    finally:
        progress.live.stop()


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
        result.add_column(column.lstrip(">"), justify="right" if column[:1] == ">" else "left", overflow="fold")
    for row in rows:
        result.add_row(*(Text(str(cell)) for cell in row))
    return result


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console

    console = Console(width=None if sys.stdout.isatty() else 1000)
    with console.capture() as capture:
        console.print(table(columns, rows))
    print("\n".join(line.rstrip() for line in capture.get().splitlines()), flush=True)
