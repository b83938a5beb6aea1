"""The figures of a trial and of a sweep."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from passlab.agents.figures import drawing
from passlab.experiments.summaries import TrialSummary

_LEGEND_ENTRIES = 10


def _mark_oz(axes: Axes) -> None:
    axes.axhline(1, color="grey", linestyle="--", linewidth=1, label="-Oz")


def _mark_stages(axes: Axes, trial: TrialSummary) -> None:
    ends = [0, *accumulate(stage.iterations for stage in trial.config.schedule)]
    for start, stage in zip(ends, trial.config.schedule, strict=False):
        if start:
            axes.axvline(start + 0.5, color="black", linewidth=0.7)
        axes.text(start + 1, 1.01, stage.title, transform=axes.get_xaxis_transform(), fontsize=9)


def _curves(axes: Axes, trials: Sequence[TrialSummary], metric: str, against: str) -> None:
    """A colour for each label, and a line for each seed."""
    labels = list(dict.fromkeys(trial.label for trial in trials))
    named = set()
    for trial in trials:
        index, (x, y) = labels.index(trial.label), trial.series(metric, against)
        label = trial.label if trial.label not in named and index < _LEGEND_ENTRIES else None
        if x:
            axes.plot(x, y, "o-" if len(x) == 1 else "-", color=f"C{index % 10}", label=label, alpha=0.85)
            named.add(trial.label)
    _mark_oz(axes)
    axes.set(xlabel=against.replace("_", " "), ylabel=metric)
    axes.legend()


def plot_trial(folder: Path, trial: TrialSummary) -> None:
    with drawing(folder / "learning_curve.png") as figure:
        axes = figure.subplots()
        for split in ("train", "validation", "test"):
            if (points := trial.series(f"{split}/R"))[0]:
                axes.plot(*points, "o-", markersize=3, label=split)
        _mark_oz(axes)
        _mark_stages(axes, trial)
        axes.set(xlabel="iteration", ylabel="R")
        axes.legend(title=trial.label)


def _plot_wall_time(path: Path, trials: Sequence[TrialSummary]) -> None:
    stages = trials[0].config.schedule
    with drawing(path) as figure:
        axes, width = figure.subplots(), 0.8 / len(trials)
        for index, trial in enumerate(trials):
            ends = dict(zip(*trial.series("seconds", against="stage"), strict=True))
            seconds = np.diff([0, *ends.values()])
            axes.bar(np.array(list(ends)) - 0.4 + width * (index + 0.5), seconds, width, label=trial.label)
        axes.set_xticks(range(len(stages)), [stage.title for stage in stages])
        axes.set(ylabel="seconds of training")
        if len(trials) <= _LEGEND_ENTRIES:
            axes.legend()


def plot_sweep(folder: Path, trials: Sequence[TrialSummary]) -> None:
    if not (trials := [trial for trial in trials if trial.history]):
        return
    with drawing(folder / "scores.png") as figure:
        _curves(figure.subplots(), trials, f"{trials[0].split}/R", "cpu_seconds")
    if evolved := [trial for trial in trials if "fitness/best" in trial.latest]:
        with drawing(folder / "fitness.png") as figure:
            _curves(axes := figure.subplots(), evolved, "fitness/best", "iteration")
            _mark_stages(axes, evolved[0])
    if staged := [trial for trial in trials if trial.config.schedule and "seconds" in trial.latest]:
        _plot_wall_time(folder / "wall_time.png", staged)
