"""Results, and the scores that the leaderboard and recent papers give them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean
from typing import Literal

from passlab.compilers.passes import names_of
from passlab.programs.program import LLVM_10

Checked = Literal["ran", "verified", "failed"]
Trace = tuple[tuple[float, int], ...]
"""The CPU seconds and the cost at each new best of a search."""
# A geometric mean cannot take a program that gained nothing, so such a program counts as this.
REWARD_FLOOR = 0.01


def reward(unoptimized: int, oz: int, cost: int) -> float:
    """CompilerGym's reward: the reduction, as a multiple of -Oz's."""
    return (unoptimized - cost) / max(unoptimized - oz, 1)


def ratio(unoptimized: int, oz: int, cost: int) -> float:
    """One program's term in R: its reward, made positive. Keeping up with an -Oz that gains nothing is 1."""
    if oz >= unoptimized >= cost:
        return max(reward(unoptimized, oz, cost), 1.0)
    return max(reward(unoptimized, oz, cost), REWARD_FLOOR)


@dataclass(frozen=True)
class Result:
    """A sequence for a program, and what it gave when replayed from scratch. Costs are in the reward's unit."""

    program: str
    uri: str
    suite: str
    sequence: tuple[int, ...]
    cost: int
    unoptimized: int
    oz: int
    checked: Checked
    """`ran`: it behaves like the original. `verified`: it is valid IR. `failed`: see the note."""
    note: str = ""
    """Why it was not run, which passes were dropped, or why it failed."""
    cpu_seconds: float = 0.0
    passes_run: int = 0
    noise: float = 0.0
    """The standard error of a measured cost, as a share of it."""
    trace: Trace = ()
    toolchain: str = LLVM_10

    @property
    def passes(self) -> list[str]:
        return names_of(self.sequence)

    @property
    def reward(self) -> float:
        return reward(self.unoptimized, self.oz, self.cost)

    @property
    def ratio(self) -> float:
        return REWARD_FLOOR if self.checked == "failed" else ratio(self.unoptimized, self.oz, self.cost)

    @property
    def saving(self) -> float:
        """The share of -Oz's cost that is saved."""
        return (self.oz - self.cost) / max(self.oz, 1)


def by_suite(results: Sequence[Result]) -> dict[str, list[Result]]:
    suites = defaultdict(list)
    for result in results:
        suites[result.suite].append(result)
    return dict(suites)


def score(results: Sequence[Result]) -> dict[str, float]:
    """-Oz itself scores R = 1, M = 0 and oz_ratio = 1. A failed program stays in, at the floor in R."""
    return {
        "R": geometric_mean(result.ratio for result in results),
        "M": fmean(fmean(result.saving for result in suite) for suite in by_suite(results).values()),
        "oz_ratio": math.exp(fmean(math.log(max(r.oz, 1) / max(r.cost, 1)) for r in results)),
        "cost": sum(result.cost for result in results),
        "oz_cost": sum(result.oz for result in results),
        "failed": sum(result.checked == "failed" for result in results),
    }
