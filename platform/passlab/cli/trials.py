"""Shows a sweep's trials: a live table on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from passlab.cli.output import say, table
from passlab.experiments.trials.exercises import SUCCESS
from passlab.experiments.trials.summaries import TrialSummary, measure_of

COLUMNS = (
    "trial",
    ">seed",
    "status",
    ">iterations",
    ">CPU s",
    ">train R",
    ">held-out R",
    ">M",
    ">cost",
    ">-Oz",
)
_LIVE_ROWS = 15
_GROWTH, _LINE_SECONDS = 1.1, 2


def row(trial: TrialSummary) -> list[object]:
    """M, the cost and -Oz's cost are on the held-out programs if there are any."""
    split = trial.split
    cells = [
        ("iteration", ".0f"),
        ("cpu_seconds", ".0f"),
        ("train/R", ".4f"),
        (f"{split}/R" if split != "train" else "", ".4f"),
        (f"{split}/M", "+.2%"),
        (f"{split}/cost", ".0f"),
        (f"{split}/oz_cost", ".0f"),
    ]
    numbers = [format(trial.latest[key], style) if key in trial.latest else "" for key, style in cells]
    success = f", success {trial.latest[SUCCESS]:.1%}" if SUCCESS in trial.latest else ""
    if (measure := measure_of(trial.config).lstrip("-")) != "R" and trial.score is not None:
        success = f", {split} {measure} {trial.score:.4g}"
    return [trial.label, trial.config.seed, trial.status + success, *numbers]


def _line(said: dict[str, tuple[float, float]], trial: TrialSummary) -> None:
    """Unless it would come too soon after the last: an agent with quick iterations reports many times a second."""
    iteration, (before, at) = trial.latest.get("iteration", 0), said.get(trial.key, (0, 0))
    if trial.status == "running" and iteration < _GROWTH * before and time.monotonic() - at < _LINE_SECONDS:
        return
    said[trial.key] = iteration, time.monotonic()
    label, seed, status, *numbers = row(trial)
    facts = [f"{name.lstrip('>')} {value}" for name, value in zip(COLUMNS[3:], numbers, strict=True) if value]
    say(", ".join([f"{label} seed={seed}: {status}", *facts]))


@contextmanager
def showing() -> Iterator[Callable[[TrialSummary], None]]:
    if not sys.stderr.isatty():
        yield partial(_line, {})
        return
    from rich.console import Console, Group
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    trials: dict[str, TrialSummary] = {}
    spinner = Spinner("dots", "Ctrl-C stops the sweep, and --resume continues it")
    live = Live(console=Console(stderr=True), transient=True, redirect_stdout=False)

    def update(trial: TrialSummary) -> None:
        trials[trial.key] = trial
        shown = sorted(trials.values(), key=lambda summary: summary.status == "running")[-_LIVE_ROWS:]
        live.update(Group(Text(table(COLUMNS, map(row, shown)), no_wrap=True), spinner))
        live.start()  # not before now, since an install draws progress bars of its own

    try:
        yield update
    finally:
        live.stop()
