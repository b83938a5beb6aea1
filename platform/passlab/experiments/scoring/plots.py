"""The figure of an evaluation."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

import numpy as np

from passlab.agents.figures import drawing, label_plainly, mark_oz
from passlab.experiments.scoring.statistics import Seeds, at_budget
from passlab.measure.scores import score


def plot_budgets(path: Path, results: Mapping[str, Seeds]) -> None:
    """A line for each search, up to the time that it took, and a point for each agent that is not one."""
    with drawing(path, 10, 4) as figure:
        for axes, name in zip(figure.subplots(1, 2), ("R", "M"), strict=True):
            finals = []
            for label, seeds in results.items():
                every = [result for each in seeds for result in each]
                if any(result.trace for result in every):
                    budgets = np.geomspace(0.02, 1, 25) * max(result.cpu_seconds for result in every)
                else:
                    budgets = np.array([fmean(result.cpu_seconds for result in every)])
                curve = [fmean(score([at_budget(r, b) for r in each])[name] for each in seeds) for b in budgets]
                axes.plot(budgets, curve, "o-", markevery=[-1], label=label)
                finals.append(curve[-1])
            oz = float(name == "R")
            mark_oz(axes, oz)
            low, high = min(*finals, oz), max(*finals, oz)
            margin = max(high - low, 0.01)
            axes.set(xscale="log", xlabel="CPU seconds for each program", ylabel=name)
            label_plainly(axes.xaxis)
            axes.set_ylim(low - margin / 4, high + margin / 10)  # a search's first moments are far below
        axes.legend()
