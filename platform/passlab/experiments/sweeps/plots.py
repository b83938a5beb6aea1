"""The figures of a sweep and of its trials."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from passlab.agents.figures import drawing, mark_oz
from passlab.experiments.trials.exercises import SUCCESS
from passlab.experiments.trials.summaries import STAGE_COLUMNS, TrialSummary

_LEGEND_ENTRIES = 10
_TABLE_ROWS = 60


def _mark_stages(axes: Axes, trial: TrialSummary) -> None:
    ends = [0, *accumulate(stage.iterations or 0 for stage in trial.config.schedule)]
    for start, stage in zip(ends, trial.config.schedule, strict=False):
        if start:
            axes.axvline(start + 0.5, color="black", linewidth=0.7)
        axes.text(start + 1, 1.01, stage.title, transform=axes.get_xaxis_transform(), fontsize=9)


def _curves(axes: Axes, trials: Sequence[TrialSummary], metric: str, against: str) -> None:
    """Draws a line for each trial, in one colour for all the seeds of a config."""
    labels = list(dict.fromkeys(trial.label for trial in trials))
    named = set()
    for trial in trials:
        index = labels.index(trial.label)
        x, y = trial.series(metric, against)
        label = trial.label if trial.label not in named and index < _LEGEND_ENTRIES else None
        if x:
            axes.plot(x, y, "o-" if len(x) == 1 else "-", color=f"C{index % 10}", label=label, alpha=0.85)
            named.add(trial.label)
    mark_oz(axes)
    axes.set(xlabel=against.replace("_", " "), ylabel=metric)
    axes.legend()


def plot_trial(folder: Path, trial: TrialSummary) -> None:
    with drawing(folder / "learning_curve.png") as figure:
        axes = figure.subplots()
        for split in ("train", "validation", "test"):
            iterations, scores = trial.series(f"{split}/R")
            if scores:
                axes.plot(iterations, scores, "o-", markersize=3, label=split)
        mark_oz(axes)
        _mark_stages(axes, trial)
        axes.set(xlabel="iteration", ylabel="R")
        axes.legend(title=trial.label)


def _plot_wall_time(path: Path, trials: Sequence[TrialSummary]) -> None:
    stages = trials[0].config.schedule
    with drawing(path) as figure:
        axes = figure.subplots()
        width = 0.8 / len(trials)
        for index, trial in enumerate(trials):
            ends = dict(zip(*trial.series("seconds", against="stage"), strict=True))
            seconds = np.diff([0, *ends.values()])
            axes.bar(np.array(list(ends)) - 0.4 + width * (index + 0.5), seconds, width, label=trial.label)
        axes.set_xticks(range(len(stages)), [stage.title for stage in stages])
        axes.set(ylabel="seconds of training")
        if len(trials) <= _LEGEND_ENTRIES:
            axes.legend()


def _plot_synthesis(folder: Path, trials: Sequence[TrialSummary]) -> None:
    stages = trials[0].config.stages
    with drawing(folder / "synthesis.png", 1 + 3.6 * len(stages), 6) as figure:
        for stage, column in enumerate(figure.subplots(2, len(stages), squeeze=False, sharex="col").T):
            for axes, metric in zip(column, ("return", SUCCESS), strict=True):
                for trial in trials:
                    points = [m for _, m in trial.history if m["stage"] == stage and metric in m]
                    axes.plot([m["episodes"] for m in points], [m[metric] for m in points], linewidth=1)
            column[0].set(title=stages[stage].title, ylabel="mean reward")
            column[1].set(xlabel="episodes", ylabel="success", ylim=(0, 1.03))
    rows = [row for trial in trials for row in trial.stage_rows()][:_TABLE_ROWS]
    with drawing(folder / "stages.png", 11, 0.6 + 0.25 * len(rows)) as figure:
        axes = figure.subplots()
        axes.axis("off")
        table = axes.table(rows, colLabels=[name.lstrip(">") for name in STAGE_COLUMNS], loc="center", cellLoc="left")
        table.auto_set_column_width(range(len(STAGE_COLUMNS)))


def plot_sweep(folder: Path, trials: Sequence[TrialSummary]) -> None:
    trials = [trial for trial in trials if trial.history]
    if synthesising := [trial for trial in trials if trial.config.stages[0].environment]:
        _plot_synthesis(folder, synthesising)
        return
    if scored := [trial for trial in trials if "train/R" in trial.latest]:
        with drawing(folder / "scores.png") as figure:
            _curves(figure.subplots(), scored, f"{scored[0].split}/R", "cpu_seconds")
    if evolved := [trial for trial in trials if "fitness/best" in trial.latest]:
        with drawing(folder / "fitness.png") as figure:
            axes = figure.subplots()
            _curves(axes, evolved, "fitness/best", "iteration")
            _mark_stages(axes, evolved[0])
    if staged := [trial for trial in trials if trial.config.schedule and "seconds" in trial.latest]:
        _plot_wall_time(folder / "wall_time.png", staged)
