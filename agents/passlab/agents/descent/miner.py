"""Mines the choices that shrink most programs, and how much each of the others is worth trying."""

import math
import random
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from passlab.agents.agent import Agent, Arrays
from passlab.agents.descent.agent import OPTION_TOOLCHAINS
from passlab.agents.search.explorer import follow_all, solve_each
from passlab.agents.search.priors import Priors
from passlab.agents.selection import of_size
from passlab.builds.choices import Choices, toggled
from passlab.compilers.episodes import ForToolchain
from passlab.compilers.jobs import Job
from passlab.compilers.modules import PassError
from passlab.compilers.options.choice_graph import ChoiceGraph
from passlab.compilers.options.toolchain import option_toolchain
from passlab.measure.replay import Proposal
from passlab.programs.program import Program
from passlab.sandbox.metered_pool import MeteredPool

# Gains are shares of a program's size. Each is capped, so that no odd program decides.
_LARGEST_GAIN = 0.06
_WORTH_TRYING = 2e-4
_WORTH_KEEPING = 4e-4


class ChoiceMiningConfig(ForToolchain):
    panel: PositiveInt = 20
    """Programs drawn for each iteration."""
    changes: PositiveInt = 24
    """The most choices that an iteration tries to switch for good."""
    instructions: tuple[int, int] = (500, 4000)
    """The sizes of program to learn from. They must also be unoptimised and have several functions."""


def _log_sizes(candidates: Sequence[Choices], graph: ChoiceGraph) -> list[float]:
    """The log of each candidate's size over the baseline's, or NaN for one that is not on offer or cannot be used."""

    def log_size(choices: Choices) -> float:
        if not all(map(graph.builder.offers, choices)):
            return math.nan
        try:
            return math.log(graph.builder.cost(choices) / graph.baseline())
        except PassError:
            return math.nan

    return [log_size(choices) for choices in candidates]


def _gains(before: NDArray[np.float64], after: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.clip(np.nan_to_num(before - after), -_LARGEST_GAIN, _LARGEST_GAIN)


def _with_parts(best: Choices) -> tuple[Choices, ...]:
    """The best set, then its first kind of choice alone, then the rest: where the whole does harm, a part may not."""
    first_kind = tuple(choice for choice in best if choice.partition(":")[0] == best[0].partition(":")[0])
    rest = tuple(choice for choice in best if choice not in first_kind)
    return tuple(dict.fromkeys([best, *filter(None, [first_kind, rest])]))


class ChoiceMiner(Agent[ChoiceMiningConfig]):
    Config = ChoiceMiningConfig
    learns = True
    toolchains = OPTION_TOOLCHAINS

    def __init__(self, config: ChoiceMiningConfig, pool: MeteredPool, seed: int) -> None:
        super().__init__(config, pool, seed)
        self.priors = Priors()
        self._iteration = 0

    def _measure(self, candidates: Sequence[Choices], panel: Sequence[Program]) -> NDArray[np.float64]:
        """A row of log sizes for each candidate, with a column for each program."""
        outcomes = self.pool.run([Job(partial(_log_sizes, candidates), program) for program in panel])
        return np.array([outcome.value or [math.nan] * len(candidates) for outcome in outcomes]).T

    def _draw_panel(self, programs: Sequence[Program]) -> list[Program]:
        whole = filter(option_toolchain(programs[0].toolchain).is_whole_file, programs)
        usable = of_size(whole, self.config.instructions, "unoptimised, whole-file training")
        random.Random(self.seed).shuffle(usable)
        first = self._iteration * self.config.panel
        return [usable[(first + place) % len(usable)] for place in range(min(self.config.panel, len(usable)))]

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        """Switches each choice on a fresh panel, and then keeps the best switches for as long as they still help."""
        panel = self._draw_panel(programs)
        choices = self.config.table.names
        best = self.priors.portfolio[0]
        before, *switched = self._measure([best, *(toggled(best, choice) for choice in choices)], panel)
        before = np.nan_to_num(before)
        gains = _gains(before, np.array(switched))
        learned = {}
        for choice, row, measured in zip(choices, gains, switched, strict=True):
            if np.isfinite(measured).any():
                gain = float(row.clip(0).mean())
                learned[choice] = (self.priors.gains.get(choice, gain) + gain) / 2

        means = gains.mean(axis=1)
        sizes = before
        for index in np.argsort(-means)[: min(self.config.changes, int((means > _WORTH_TRYING).sum()))]:
            candidate = toggled(best, choices[index])
            [tried] = np.nan_to_num(self._measure([candidate], panel))
            change = _gains(sizes, tried)
            if change.mean() > _WORTH_KEEPING:
                best = candidate
                sizes = tried
                learned[choices[index]] = float((-change).clip(0).mean())
        self.priors = Priors(_with_parts(best), self.priors.gains | learned)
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
