"""A comparison as one HTML page that needs no other file."""

import base64
import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import jinja2
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from passlab.agents.figures import drawing, label_plainly, mark_oz
from passlab.experiments.reports.comparison import COSTS, Comparison, Effect

_EFFECTS_SHOWN, _EFFECTS_IN_A_ROW, _MOST_LEVELS, _LABEL_LENGTH = 12, 3, 8, 40


def _picture(draw: Callable[[Figure], None], height: float) -> str:
    with TemporaryDirectory() as folder:
        with drawing(path := Path(folder, "figure.png"), 10, height) as figure:
            draw(figure)
        return base64.b64encode(path.read_bytes()).decode()


def _short(text: str, length: int = _LABEL_LENGTH) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _draw_curves(comparison: Comparison, figure: Figure) -> None:
    curves = comparison.curves()
    for axes, cost, title in zip(figure.subplots(1, 2, sharey=True), COSTS, ("passes run", "CPU seconds"), strict=True):
        for number, (group, seeds) in enumerate(zip(comparison.leaders, curves, strict=True)):
            for seed, points in enumerate(seeds):
                label = None if seed else f"{number + 1}. {_short(group.label)}"
                x, y = [point[cost] for point in points], [point[group.measure] for point in points]
                axes.plot(x, y, "o-", markevery=[-1], color=f"C{number}", label=label, alpha=0.8)
        if group.measure.endswith("/R"):
            mark_oz(axes)
        axes.set(xlabel=title, ylabel=group.measure)
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.label_outer()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")


def _draw_effects(effects: list[Effect], figure: Figure) -> None:
    grid = figure.subplots(math.ceil(len(effects) / _EFFECTS_IN_A_ROW), _EFFECTS_IN_A_ROW, squeeze=False, sharey=True)
    for axes in grid.flat[len(effects) :]:
        axes.remove()
    for axes, effect in zip(grid.flat, effects, strict=False):
        axes.set(xlabel=_short(effect.parameter))
        if (x := effect.numbers) and len(set(x)) > _MOST_LEVELS:
            axes.scatter(x, [score for _, score in effect.points], s=14)
            if 0 < 30 * min(x) < max(x):
                axes.set(xscale="log")
                label_plainly(axes.xaxis)
            continue
        levels = defaultdict(list)
        for value, score in sorted(effect.points, key=lambda point: float(point[0]) if x else point[0]):
            levels[value].append(score)
        for place, scores in enumerate(levels.values()):
            axes.scatter([place] * len(scores), scores, s=14, color="C0", alpha=0.6)
            axes.hlines(fmean(scores), place - 0.25, place + 0.25, color="C1")
        labels = [f"{float(value):.4g}" if x else _short(value, 18) for value in levels]
        axes.set_xticks(range(len(levels)), labels, rotation=0 if sum(map(len, labels)) < 30 else 30)
    grid[0, 0].set(ylabel="score")


def _draw_usage(usage: list[tuple[int, dict[str, float]]], figure: Figure) -> None:
    axes, seconds = figure.subplots(), [second for second, _ in usage]
    size = [metrics["pool/sandboxes"] for _, metrics in usage]
    busy = [min(metrics["pool/busy"], 1) * metrics["pool/sandboxes"] for _, metrics in usage]
    axes.step(seconds, size, color="grey", label="in the pool")
    axes.fill_between(seconds, busy, step="pre", alpha=0.6, label="busy")
    axes.set(xlabel="seconds since the sweep began", ylabel="sandboxes", ylim=(0, 1.1 * max(*size, 1)))
    figure.legend(loc="outside right upper")


def render(comparison: Comparison) -> str:
    effects, usage = comparison.effects()[:_EFFECTS_SHOWN], comparison.usage()
    offered = sum(metrics["pool/sandbox_seconds"] for _, metrics in usage)
    busy = sum(metrics["pool/busy"] * metrics["pool/sandbox_seconds"] for _, metrics in usage)
    rows = math.ceil(len(effects) / _EFFECTS_IN_A_ROW)
    template = jinja2.Template(Path(__file__).with_suffix(".html").read_text("utf-8"), autoescape=True)
    page: str = template.render(
        comparison=comparison,
        programs=comparison.programs(),
        curves=comparison.groups and _picture(partial(_draw_curves, comparison), 3.6),
        effects=effects and _picture(partial(_draw_effects, effects), 2.8 * rows),
        usage=usage and _picture(partial(_draw_usage, usage), 2.4),
        busy=busy / max(offered, 1e-9),
    )
    return page
