"""The figure of an evaluation."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

import numpy as np

from passlab.agents.figures import drawing, label_plainly, mark_oz
from passlab.experiments.scoring.statistics import Seeds, at_budget
from passlab.measure.scores import score

_BASELINE = {"R": 1.0, "M": 0.0}


def _curve(seeds: Seeds) -> tuple[list[float], list[dict[str, float]]]:
    """Budgets up to the time that a search took, and its mean scores at each. Any other agent has one point."""
    results = [result for each in seeds for result in each]
    if any(result.trace for result in results):
        budgets = list(np.geomspace(0.02, 1, 25) * max(result.cpu_seconds for result in results))
    else:
        budgets = [fmean(result.cpu_seconds for result in results)]
    scores = [[score([at_budget(result, budget) for result in each]) for each in seeds] for budget in budgets]
    return budgets, [{name: fmean(seed[name] for seed in each) for name in _BASELINE} for each in scores]


def plot_budgets(path: Path, results: Mapping[str, Seeds]) -> None:
    """Draws each agent's R and M against the CPU time that it is given."""
    curves = {label: _curve(seeds) for label, seeds in results.items()}
    with drawing(path, 10, 4) as figure:
        for axes, (name, baseline) in zip(figure.subplots(1, 2), _BASELINE.items(), strict=True):
            for label, (budgets, scores) in curves.items():
                axes.plot(budgets, [each[name] for each in scores], "o-", markevery=[-1], label=label)
            mark_oz(axes, baseline)
            axes.set(xscale="log", xlabel="CPU seconds for each program", ylabel=name)
            label_plainly(axes.xaxis)
            # The axis spans the final scores only, since a search's first moments are far below them.
            finals = [baseline, *(scores[-1][name] for _, scores in curves.values())]
            margin = max(max(finals) - min(finals), 0.01)
            axes.set_ylim(min(finals) - margin / 4, max(finals) + margin / 10)
        axes.legend()
