"""Shows how far long work is: a bar on a terminal, and a line at each tenth elsewhere."""

import sys
import time
from typing import TYPE_CHECKING

from passlab.cli.output import say

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 1.0


class Display:
    """A listener for `passlab.progress`. It does not show work that ends within a second."""

    def __init__(self) -> None:
        self._title = ""
        self._bar: Progress | None = None

    def __call__(self, title: str, done: int, total: int) -> None:
        if title != self._title:
            self.close()
            self._title = title
            self._began = time.monotonic()
            self._tenth = -1
        if done >= total:
            self.close()
        elif time.monotonic() - self._began < _QUIET_SECONDS:
            return
        elif sys.stderr.isatty():
            self._draw(done, total)
        elif (tenth := 10 * done // total) > self._tenth:
            self._tenth = tenth
            say(f"{title}: {done} of {total}")

    def _draw(self, done: int, total: int) -> None:
        from rich.console import Console
        from rich.progress import Progress

        if self._bar is None:
            self._bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bar.add_task(self._title, total=total, completed=done)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done)

    def close(self) -> None:
        if self._bar:
            self._bar.live.stop()
        self._title = ""
        self._bar = None
