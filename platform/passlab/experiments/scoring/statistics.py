"""Scores over several seeds."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, stdev
from typing import Any

from passlab.measure.scores import Result, by_suite, savings_over_others, score

ALL = "all"
SCORES = ("R", "M", "oz_ratio")

Seeds = Sequence[Sequence[Result]]
"""For each seed, a result for each program, in the same order."""


def margin_of(values: Sequence[float]) -> float | None:
    """Half of Student's 95% interval for the mean, which unlike a bootstrap holds for three seeds."""
    if len(values) < 2:
        return None
    from scipy.special import stdtrit

    return float(stdtrit(len(values) - 1, 0.975) * stdev(values) / len(values) ** 0.5)


def interval(values: Sequence[float]) -> tuple[float, float] | None:
    """The 95% interval for the mean. One value has none."""
    margin = margin_of(values)
    return None if margin is None else (fmean(values) - margin, fmean(values) + margin)


def summarise(seeds: Seeds) -> dict[str, Any]:
    """Means over the seeds. The costs are for one program."""
    scores = [score(results) for results in seeds]
    results = [result for results in seeds for result in results]
    summary: dict[str, Any] = {"programs": len(seeds[0])}
    summary["failed"] = len({result.uri for result in results if result.checked == "failed"})
    for name in SCORES:
        values = [each[name] for each in scores]
        summary |= {name: fmean(values), f"{name}_interval": interval(values)}
    if others := savings_over_others(results):
        summary["M_against"] = others
    return summary | {name: fmean(getattr(r, name) for r in results) for name in ("cpu_seconds", "passes_run")}


def summarise_suites(seeds: Seeds) -> list[dict[str, Any]]:
    """A summary for each suite, and last one for them all."""
    suites = [by_suite(results) for results in seeds]
    parts = [(suite, [each[suite] for each in suites]) for suite in suites[0]]
    return [{"suite": suite, **summarise(part)} for suite, part in [*parts, (ALL, seeds)]]


def at_budget(result: Result, seconds: float) -> Result:
    """The result had its search been stopped early. A search always finishes its first evaluation."""
    if seconds >= result.cpu_seconds or not result.trace:
        return result
    cost = min((cost for spent, cost in result.trace if spent <= seconds), default=result.trace[0][1])
    return replace(result, cost=max(cost, result.cost))
