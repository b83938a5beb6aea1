"""Results, and the scores that the leaderboard and recent papers give them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, geometric_mean
from typing import Literal

Checked = Literal["ran", "verified", "failed"]
Trace = tuple[tuple[float, int], ...]
"""The CPU seconds and the cost at each new best of a search."""
# A geometric mean cannot take a program that gained nothing, so such a program counts as this.
REWARD_FLOOR = 0.01
# Where -Oz saves less than this share of a measured cost, such as a run time, its saving may be mere noise.
_LEAST_MEASURED_SAVING = 0.25


def reward_scale(unoptimized: int, oz: int, noisy: bool = False) -> float:
    """What a fall in cost is divided by: the fall that -Oz achieves, unless that is too small to divide by."""
    return max(unoptimized - oz, _LEAST_MEASURED_SAVING * unoptimized if noisy else 0, 1)


def reward(unoptimized: int, oz: int, cost: int, noisy: bool = False) -> float:
    """CompilerGym's reward: the reduction, as a multiple of -Oz's."""
    return (unoptimized - cost) / reward_scale(unoptimized, oz, noisy)


def ratio(unoptimized: int, oz: int, cost: int, noisy: bool = False) -> float:
    """One program's term in R: its reward, made positive. Keeping up with an -Oz that gains nothing is 1."""
    if noisy:
        return max(1 + (oz - cost) / reward_scale(unoptimized, oz, noisy), REWARD_FLOOR)
    return max(reward(unoptimized, oz, cost), 1.0 if oz >= unoptimized >= cost else REWARD_FLOOR)


@dataclass(frozen=True)
class Result:
    """A sequence for a program, and what it gave when replayed from scratch. Costs are in the reward's unit."""

    program: str = ""
    uri: str = ""
    suite: str = ""
    passes: list[str] = field(default_factory=list)
    cost: int = 0
    unoptimized: int = 0
    oz: int = 0
    checked: Checked = "failed"
    """`ran`: it behaves like the original. `verified`: it is valid IR with no known miscompilation."""
    note: str = ""
    """Why it was not run, which passes were dropped, or why it failed."""
    coverage: float | None = None
    """The share of the program's instructions that the check's run reached."""
    cpu_seconds: float = 0.0
    passes_run: int = 0
    noise: float = 0.0
    """The standard error of a measured cost, as a share of it."""
    trace: Trace = ()
    toolchain: str = ""
    other_baselines: dict[str, int] = field(default_factory=dict)
    """The costs that the toolchain's other standard pipelines reach, by name."""

    @property
    def reward(self) -> float:
        return reward(self.unoptimized, self.oz, self.cost, self.noise > 0)

    @property
    def ratio(self) -> float:
        if self.checked == "failed":
            return REWARD_FLOOR
        return ratio(self.unoptimized, self.oz, self.cost, self.noise > 0)

    @property
    def scored_cost(self) -> int:
        """A failed result counts as equal to -Oz."""
        return self.oz if self.checked == "failed" else self.cost

    @property
    def saving(self) -> float:
        """The share of -Oz's cost that is saved."""
        return (self.oz - self.scored_cost) / max(self.oz, 1)


def by_suite(results: Sequence[Result]) -> dict[str, list[Result]]:
    suites = defaultdict(list)
    for result in results:
        suites[result.suite].append(result)
    return dict(suites)


def _mean_saving(results: Sequence[Result]) -> float:
    return fmean(fmean(result.saving for result in suite) for suite in by_suite(results).values())


def savings_over_others(results: Sequence[Result]) -> dict[str, float]:
    """M against each of the toolchain's other baselines, by the baseline's name."""
    names = dict.fromkeys(name for result in results for name in result.other_baselines)
    return {
        name: _mean_saving([replace(result, oz=result.other_baselines.get(name, result.oz)) for result in results])
        for name in names
    }


def score(results: Sequence[Result]) -> dict[str, float]:
    """-Oz itself scores R = 1, M = 0 and oz_ratio = 1. A failed program stays in, at the floor in R."""
    return {
        "R": geometric_mean(result.ratio for result in results),
        "M": _mean_saving(results),
        "oz_ratio": math.exp(fmean(math.log(max(r.oz, 1) / max(r.scored_cost, 1)) for r in results)),
        "cost": sum(result.scored_cost for result in results),
        "oz_cost": sum(result.oz for result in results),
        "failed": sum(result.checked == "failed" for result in results),
    }
