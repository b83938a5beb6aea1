"""Mines the choices that shrink most programs, and how often each of the others pays."""

import math
import random
from collections.abc import Mapping, Sequence
from functools import partial, reduce

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from passlab.agents.agent import Agent, Arrays
from passlab.agents.search.explorer import follow_all, solve_each
from passlab.agents.search.priors import Priors
from passlab.agents.selection import of_size
from passlab.builds.stages import Choices
from passlab.compilers.clang.choices import CHOICES, toggled
from passlab.compilers.clang.graph import ChoiceGraph
from passlab.compilers.episodes import ForToolchain
from passlab.compilers.jobs import Job
from passlab.compilers.modules import PassError
from passlab.measure.replay import Proposal
from passlab.programs.program import Program
from passlab.sandbox.metered_pool import MeteredPool

_LARGEST_GAIN = 0.06  # so that no odd program decides
_WORTH_TRYING, _WORTH_KEEPING = 2e-4, 4e-4
_FUNCTIONS = 3


class ChoiceMiningConfig(ForToolchain):
    panel: PositiveInt = 20
    """Programs drawn for each iteration."""
    changes: PositiveInt = 24
    """The most choices that an iteration tries to switch for good."""
    instructions: tuple[int, int] = (500, 4000)
    """The sizes of program to learn from. They must also be unoptimised and have several functions."""


def log_sizes(candidates: Sequence[Choices], graph: ChoiceGraph) -> list[float]:
    """Against -Oz. NaN for a candidate that cannot be built or is not on offer."""

    def log_size(choices: Choices) -> float:
        try:
            offered = all(map(graph.builder.offers, choices))
            return (
                math.log(graph.builder.checked(graph.builder.object(choices)).size / graph.baseline())
                if offered
                else math.nan
            )
        except PassError:
            return math.nan

    return [log_size(choices) for choices in candidates]


def _is_like_a_file(program: Program) -> bool:
    ir = program.ir
    return ir.count(b"\ndefine ") >= _FUNCTIONS and ir.count(b" = alloca ") > program.instructions / 50


class ChoiceMiner(Agent[ChoiceMiningConfig]):
    Config = ChoiceMiningConfig
    learns = True
    toolchains = ("current",)

    def __init__(self, config: ChoiceMiningConfig, pool: MeteredPool, seed: int) -> None:
        super().__init__(config, pool, seed)
        self.priors, self._iteration = Priors(), 0

    def _measure(self, candidates: Sequence[Choices], panel: Sequence[Program]) -> NDArray[np.float64]:
        outcomes = self.pool.run([Job(partial(log_sizes, candidates), program) for program in panel])
        return np.array([outcome.value or [math.nan] * len(candidates) for outcome in outcomes]).T

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        config = self.config
        usable = of_size(filter(_is_like_a_file, programs), config.instructions, "unoptimised, whole-file training")
        random.Random(self.seed).shuffle(usable)
        panel = [
            usable[(self._iteration * config.panel + n) % len(usable)] for n in range(min(config.panel, len(usable)))
        ]
        first = best = self.priors.portfolio[0]
        before, *switched = self._measure([first, *(toggled(first, choice) for choice in CHOICES)], panel)
        sizes = before = np.nan_to_num(before)
        gains = np.clip(before - switched, -_LARGEST_GAIN, _LARGEST_GAIN)
        means = np.nan_to_num(gains).mean(axis=1)
        learnt = {
            choice: (self.priors.gains.get(choice, gain) + gain) / 2
            for choice, row in zip(CHOICES, gains, strict=True)
            if np.isfinite(row).any() and (gain := float(np.nan_to_num(row).clip(0).mean())) >= 0
        }
        for row in np.argsort(-means)[: min(config.changes, int((means > _WORTH_TRYING).sum()))]:
            [tried] = np.nan_to_num(self._measure([candidate := toggled(best, CHOICES[row])], panel))
            if (change := np.clip(sizes - tried, -_LARGEST_GAIN, _LARGEST_GAIN)).mean() > _WORTH_KEEPING:
                best, sizes, learnt[CHOICES[row]] = candidate, tried, float((-change).clip(0).mean())
        # What the first set cannot do for a program may be down to its changes to the IR, or to the code generator.
        parts = (reduce(toggled, [c for c in best if c.startswith("codegen:") == kept], best) for kept in (False, True))
        self.priors = Priors(tuple(dict.fromkeys([best, *parts])), self.priors.gains | learnt)
        self._iteration += 1
        return {
            "panel/before": -math.expm1(before.mean()),
            "panel/after": -math.expm1(sizes.mean()),
            "choices": len(best),
        }

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        """The best set of the portfolio."""
        sequences = [self.config.table.numbers_of(choices) for choices in self.priors.portfolio]
        return solve_each(partial(follow_all, sequences), None, programs, self.pool)

    def weights(self) -> Arrays:
        return self.priors.arrays()

    def load_weights(self, weights: Arrays) -> None:
        self.priors = Priors.of(weights)

    def training_state(self) -> Arrays:
        return {"iteration": np.array(self._iteration)}

    def load_training_state(self, state: Arrays) -> None:
        self._iteration = int(state["iteration"])
