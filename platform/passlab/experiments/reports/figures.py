"""A comparison's figures. Each is a single panel, so that it fits a phone or a column of a paper."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from passlab.agents.figures import drawing, label_plainly, mark_oz
from passlab.experiments.reports.comparison import COSTS, Comparison, Effect

_WIDTH_INCHES = 4.8
_LEGEND_LINE_INCHES = 0.18
_MOST_EFFECTS = 12
_MOST_LEVELS = 8


class Chart(NamedTuple):
    name: str
    """For its file."""
    title: str
    draw: Callable[[Axes], None]
    height_inches: float = 2.8

    def render(self, suffix: str) -> bytes:
        """The chart as a file in the format that a suffix such as .png, .pdf or .svg stands for."""
        with TemporaryDirectory() as folder:
            path = Path(folder, f"chart{suffix}")
            with drawing(path, _WIDTH_INCHES, self.height_inches) as figure:
                self.draw(figure.subplots())
                if figure.axes[0].get_legend_handles_labels()[1]:
                    figure.legend(loc="outside lower left")
            return path.read_bytes()


def _shorten(text: str, length: int) -> str:
    """Cuts from the middle, since labels tend to differ at their ends."""
    return text if len(text) <= length else f"{text[: length // 2 - 1]}…{text[-length // 2 :]}"


def _draw_curves(comparison: Comparison, cost: str, axes: Axes) -> None:
    metric = comparison.rankings[0].metric
    for number, (group, seeds) in enumerate(comparison.curves.items()):
        for seed, points in enumerate(seeds):
            spent = [point[cost] for point in points]
            scores = [point[metric] for point in points]
            label = None if seed else _shorten(group.label, 60)
            axes.plot(spent, scores, "o-", markevery=[-1], color=f"C{number}", label=label, alpha=0.8)
    if metric.endswith("/R"):
        mark_oz(axes)
        axes.lines[-1].set_label(comparison.rankings[0].baseline)
    axes.set(xlabel=COSTS[cost], ylabel=metric)
    axes.set_xlim(left=0)
    if axes.get_xlim()[1] > 1000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _draw_effect(effect: Effect, metric: str, axes: Axes) -> None:
    axes.set(xlabel=_shorten(effect.parameter, 50), ylabel=metric)
    numbers = effect.numbers
    if numbers and len(set(numbers)) > _MOST_LEVELS:
        axes.scatter(numbers, [score for _, score in effect.points], s=14)
        if 0 < 30 * min(numbers) < max(numbers):
            axes.set(xscale="log")
            label_plainly(axes.xaxis)
        return
    levels = defaultdict(list)
    for value, score in sorted(effect.points, key=lambda point: float(point[0]) if numbers else point[0]):
        levels[value].append(score)
    for place, scores in enumerate(levels.values()):
        axes.scatter([place] * len(scores), scores, s=14, color="C0", alpha=0.6)
        axes.hlines(fmean(scores), place - 0.25, place + 0.25, color="C1")
    labels = [f"{float(value):.4g}" if numbers else _shorten(value, 18) for value in levels]
    axes.set_xticks(range(len(levels)), labels, rotation=0 if sum(map(len, labels)) < 40 else 30)


def _draw_usage(usage: list[tuple[int, dict[str, float]]], axes: Axes) -> None:
    seconds = [0, *(second for second, _ in usage)]
    periods = [metrics for _, metrics in usage[:1] + usage]  # each point describes the period before it
    sizes = [period["pool/sandboxes"] for period in periods]
    busy = [period["pool/busy"] * period["pool/sandboxes"] for period in periods]
    axes.step(seconds, sizes, color="grey", label="in the pool")
    axes.fill_between(seconds, busy, step="pre", alpha=0.6, label="busy")
    axes.set(xlabel="seconds since the sweep began", ylabel="sandboxes", ylim=(0, 1.1 * max(*sizes, 1)))


def curves(comparison: Comparison) -> list[Chart]:
    height = 3 + _LEGEND_LINE_INCHES * len(comparison.leaders)
    return [
        Chart(f"score-by-{cost}", f"Score against {title}", partial(_draw_curves, comparison, cost), height)
        for cost, title in COSTS.items()
        if comparison.leaders
    ]


def effects(comparison: Comparison) -> list[Chart]:
    return [
        Chart(
            f"effect-{number}",
            f"Score against {effect.parameter}",
            partial(_draw_effect, effect, comparison.rankings[0].metric),
        )
        for number, effect in enumerate(comparison.effects[:_MOST_EFFECTS], 1)
    ]


def usage(comparison: Comparison) -> list[Chart]:
    chart = Chart("pool", "Sandboxes in the pool, and busy, over time", partial(_draw_usage, comparison.usage))
    return [chart] if comparison.usage else []
