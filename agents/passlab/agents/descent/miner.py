"""Mines the choices that shrink most programs, and how much each of the others is worth trying.

Each choice runs a race: it is switched on a few programs at a time, and drops out once it is plainly idle or harmful.
So most of the builds go to the few choices that may belong in the start.
"""

import math
import random
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from pydantic import PositiveInt

from passlab.agents.agent import Agent, Arrays
from passlab.agents.descent.agent import OPTION_TOOLCHAINS
from passlab.agents.descent.switches import Draft, adding, outcomes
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
_LARGEST_GAIN = 0.04
# The mean gain that a switch must have. A choice leaves the start even at a slight loss, which keeps the start short.
_WORTH_ADDING = 3e-4
_WORTH_DROPPING = -1e-4
# A choice is switched for good if its mean gain passes that by this many standard errors.
_CAUTION = 0.5
_PROGRAMS_PER_HEAT = 4
# A choice's earlier prior counts as much as this many programs, and this is the prior of one that has none.
_PRIOR_WEIGHT = 6
_FIRST_PRIOR = 4e-4
# A choice is harmless if what it adds to some programs is at most this share of what it saves in others.
_LITTLE_HARM = 0.35


class ChoiceMiningConfig(ForToolchain):
    panel: PositiveInt = 20
    """Programs drawn for each iteration."""
    changes: PositiveInt = 24
    """The most choices that an iteration switches for good."""
    instructions: tuple[int, int] = (500, 4000)
    """The sizes of program to learn from. They must also be unoptimised and have several functions."""


class _Gain(NamedTuple):
    """What switching one choice saves on one program."""

    everywhere: float
    at_best: float
    """With the switch made only where it helps, so never less than nothing."""


def _offered(choices: Choices, graph: ChoiceGraph) -> Choices:
    return tuple(filter(graph.builder.offers, choices))


def _log_size(choices: Choices, graph: ChoiceGraph) -> float:
    """The log of the size over the baseline's."""
    return math.log(graph.builder.cost(_offered(choices, graph)) / graph.baseline())


def _gain(start: Choices, choice: str, graph: ChoiceGraph) -> _Gain | None:
    """None if the choice is not on offer, or if the start itself cannot be used."""
    start = _offered(start, graph)
    try:
        size = graph.builder.cost(start)
    except PassError:
        return None
    if not graph.builder.offers(choice):
        return None
    try:
        drafts = outcomes(Draft(start, size), choice, graph.builder)
    except PassError:
        return _Gain(-_LARGEST_GAIN, 0.0)
    gains = np.clip([1 - draft.size / size for draft in drafts], -_LARGEST_GAIN, _LARGEST_GAIN)
    return _Gain(gains[0], max(0.0, *gains))


def _mean_and_error(gains: Sequence[_Gain]) -> tuple[float, float]:
    values = np.array([gain.everywhere for gain in gains])
    return float(values.mean()), float(values.std() / math.sqrt(max(len(values) - 1, 1)))


def _portfolio(start: Choices, priors: Mapping[str, float]) -> tuple[Choices, ...]:
    """The start, and then those of its choices that seldom do harm, for the programs that the whole start harms."""
    harmless = tuple(each for each in start if priors.get(each, 0) <= _LITTLE_HARM * priors.get(adding(each), 0))
    return tuple(dict.fromkeys([start, harmless or start]))


def _updated(prior: float, gains: Sequence[float]) -> float:
    return float((_PRIOR_WEIGHT * prior + sum(gains)) / (_PRIOR_WEIGHT + len(gains)))


class ChoiceMiner(Agent[ChoiceMiningConfig]):
    Config = ChoiceMiningConfig
    learns = True
    toolchains = OPTION_TOOLCHAINS

    def __init__(self, config: ChoiceMiningConfig, pool: MeteredPool, seed: int) -> None:
        super().__init__(config, pool, seed)
        self.priors = Priors()
        self._iteration = 0

    def _mean_saving(self, choices: Choices, panel: Sequence[Program]) -> float:
        outcomes = self.pool.run([Job(partial(_log_size, choices), program) for program in panel])
        return -math.expm1(np.mean([outcome.value or 0.0 for outcome in outcomes]))

    def _race(self, start: Choices, choice: str, panel: Sequence[Program]) -> tuple[list[_Gain], bool]:
        """The gains that were measured, and whether they show that the switch is worth making."""
        bar = _WORTH_DROPPING if choice in start else _WORTH_ADDING
        gains: list[_Gain] = []
        heat = max(_PROGRAMS_PER_HEAT, self.pool.size)
        for first in range(0, len(panel), heat):
            jobs = [Job(partial(_gain, start, choice), program) for program in panel[first : first + heat]]
            gains += [outcome.value for outcome in self.pool.run(jobs) if outcome.value]
            if not gains or sum(_mean_and_error(gains)) < bar:
                return gains, False
        mean, error = _mean_and_error(gains)
        return gains, mean - _CAUTION * error > bar

    def _draw_panel(self, programs: Sequence[Program]) -> list[Program]:
        whole = filter(option_toolchain(programs[0].toolchain).is_whole_file, programs)
        usable = of_size(whole, self.config.instructions, "unoptimised, whole-file training")
        random.Random(self.seed).shuffle(usable)
        first = self._iteration * self.config.panel
        return [usable[(first + place) % len(usable)] for place in range(min(self.config.panel, len(usable)))]

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        """Races every choice on a fresh panel, the most promising first, and switches the winners for good."""
        panel = self._draw_panel(programs)
        rng = random.Random(f"{self.seed} {self._iteration}")
        best = self.priors.portfolio[0]
        before = self._mean_saving(best, panel)
        priors = dict(self.priors.gains)
        changes = 0
        for choice in sorted(self.config.table.names, key=lambda name: -self.priors.gain(name)):
            gains, has_won = self._race(best, choice, rng.sample(panel, len(panel)))
            if not gains:
                continue
            # A choice of the start has two priors: under its name for dropping it, and one for adding it again.
            switching = _updated(priors.get(choice, _FIRST_PRIOR), [gain.at_best for gain in gains])
            back = [gain.at_best - gain.everywhere for gain in gains]
            if has_won and changes < self.config.changes:
                best = toggled(best, choice)
                changes += 1
                priors[choice] = float(np.mean(back))
                priors[adding(choice)] = switching
            else:
                priors[choice] = switching
                priors[adding(choice)] = _updated(priors.get(adding(choice), _FIRST_PRIOR), back)
        others = {adding(choice) for choice in self.config.table.names if choice not in best}
        priors = {move: gain for move, gain in priors.items() if move not in others}
        self.priors = Priors(_portfolio(best, priors), priors)
        self._iteration += 1
        return {"panel/before": before, "panel/after": self._mean_saving(best, panel), "choices": len(best)}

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
