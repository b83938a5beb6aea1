"""Shows a sweep's trials while they run: as a live table in a terminal or a notebook, and as plain lines elsewhere."""

import sys
import time
from collections.abc import Iterable
from typing import Any

from passlab.cli.output import say, table
from passlab.experiments.trials.exercises import SUCCESS
from passlab.experiments.trials.summaries import TrialSummary

COLUMNS = ("trial", ">seed", "status", ">iterations", ">CPU s", ">train R", ">held-out R", ">M", ">cost", ">-Oz")
_LIVE_ROWS = 15
_NOTEBOOK_SECONDS = 0.5
_LINE_SECONDS = 2
_LINE_GROWTH = 1.1


def row(trial: TrialSummary) -> list[object]:
    """A trial's cells under COLUMNS. M and the costs are on the held-out programs if there are any."""
    split = trial.split
    formats = [
        ("iteration", ".0f"),
        ("cpu_seconds", ".0f"),
        ("train/R", ".4f"),
        (f"{split}/R" if split != "train" else "", ".4f"),
        (f"{split}/M", "+.2%"),
        (f"{split}/cost", ".0f"),
        (f"{split}/oz_cost", ".0f"),
    ]
    numbers = [format(trial.latest[metric], style) if metric in trial.latest else "" for metric, style in formats]
    status = trial.status
    for name, value in trial.shown_metrics.items():
        status += f", {name.replace('/', ' ')} {value:.4g}"
    if SUCCESS in trial.latest:
        status += f", success {trial.latest[SUCCESS]:.1%}"
    return [trial.label, trial.config.seed, status, *numbers]


def _latest_rows(trials: Iterable[TrialSummary]) -> str:
    running_last = sorted(trials, key=lambda trial: trial.status == "running")
    return table(COLUMNS, map(row, running_last[-_LIVE_ROWS:]))


class PlainLines:
    """Prints a line for each report, but fewer for an agent that reports many times a second."""

    def __init__(self) -> None:
        self._last_lines: dict[str, tuple[float, float]] = {}  # each trial's iteration, and the time

    def update(self, trial: TrialSummary) -> None:
        iteration = trial.latest.get("iteration", 0)
        last_iteration, last_time = self._last_lines.get(trial.key, (0, 0))
        too_soon = iteration < _LINE_GROWTH * last_iteration and time.monotonic() - last_time < _LINE_SECONDS
        if trial.status == "running" and too_soon:
            return
        self._last_lines[trial.key] = (iteration, time.monotonic())
        label, seed, status, *numbers = row(trial)
        facts = [f"{name.lstrip('>')} {value}" for name, value in zip(COLUMNS[3:], numbers, strict=True) if value]
        say(", ".join([f"{label} seed={seed}: {status}", *facts]))

    def close(self) -> None:
        pass


class TerminalTable:
    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner

        self._trials: dict[str, TrialSummary] = {}
        self._spinner = Spinner("dots", "Ctrl-C stops the sweep, and --resume continues it")
        self._live = Live(console=Console(stderr=True), transient=True, redirect_stdout=False)

    def update(self, trial: TrialSummary) -> None:
        from rich.console import Group
        from rich.text import Text

        self._trials[trial.key] = trial
        self._live.update(Group(Text(_latest_rows(self._trials.values()), no_wrap=True), self._spinner))
        self._live.start()  # not before the first trial, since an install draws progress bars of its own

    def close(self) -> None:
        self._live.stop()


class NotebookTable:
    """One output of the cell, which is replaced as the trials report."""

    def __init__(self) -> None:
        self._trials: dict[str, TrialSummary] = {}
        self._shown_at = 0.0
        display = sys.modules["IPython.display"].display
        self._output: Any = display({"text/plain": "Starting the sweep"}, raw=True, display_id=True)

    def update(self, trial: TrialSummary) -> None:
        self._trials[trial.key] = trial
        if trial.status != "running" or time.monotonic() - self._shown_at > _NOTEBOOK_SECONDS:
            self._shown_at = time.monotonic()
            self._output.update({"text/plain": _latest_rows(self._trials.values())}, raw=True)

    def close(self) -> None:
        pass


def open_display() -> PlainLines | TerminalTable | NotebookTable:
    """The display that suits where this process's output goes."""
    if type(sys.stderr).__module__.startswith("ipykernel"):
        return NotebookTable()
    return TerminalTable() if sys.stderr.isatty() else PlainLines()
