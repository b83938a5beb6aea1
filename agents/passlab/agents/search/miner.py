"""Mines a portfolio of complementary sequences, and which passes help after which, from training programs.

Each iteration searches a few programs with what is known so far. Their best sequences update the counts of
what follows what, and are bred with the portfolio. The children compete on a fixed panel of programs, where
what counts is how much one adds to the sequences before it.
"""

import math
import random
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import Field

from passlab.agents.agent import Agent, Arrays
from passlab.agents.search.breeder import Breeder
from passlab.agents.search.explorer import follow_all, solve_each
from passlab.agents.search.island import BOLD_EXPLORATION, Allowance, Island, refine
from passlab.agents.search.knowledge import START, Knowledge, cover, describe, sequence_costs
from passlab.agents.search.minimiser import minimise
from passlab.agents.search.panel import SAVING_RANGE, compete
from passlab.agents.selection import of_size
from passlab.compilers.actions import ActionSequence
from passlab.compilers.episodes import ForToolchain
from passlab.compilers.graphs import Graph
from passlab.compilers.jobs import Job
from passlab.compilers.views import first_features
from passlab.measure.replay import Proposal
from passlab.programs.program import Program
from passlab.sandbox.metered_pool import MeteredPool

_MAX_LENGTH = 64
_FIRST_ROUND_DIVISOR = 6
_DEPTHS = (0, 1, 3, 7, 15, 1000)
_FORGETTING = 0.98


class MiningConfig(ForToolchain):
    portfolio: int = Field(48, ge=1)
    panel: int = Field(300, ge=1)
    """Programs on which sequences compete."""
    searches: int = Field(20, ge=1)
    """Programs searched in each iteration."""
    candidates: int = Field(240, ge=1)
    """Sequences tried in each of those searches."""
    children: int = Field(36, ge=1)
    """Sequences that each iteration breeds and tries on a sixth of the panel."""
    finalists: int = Field(6, ge=1)
    """How many of them go on to the whole panel."""
    instructions: tuple[int, int] = (80, 2500)
    """The sizes of program to learn from."""


def discover(knowledge: Knowledge, seed: str, candidates: int, graph: Graph[Any]) -> ActionSequence:
    """Searches one program inside a sandbox, and gives its best sequence without the passes that it does not need."""
    best = refine(knowledge, Island(random.Random(seed), boldness=1), Allowance(candidates=candidates), graph).best
    return minimise(best.sequence, math.inf, graph)[0] if best else ()


class Miner(Agent[MiningConfig]):
    """Its budgets are counts and not times, so a config does the same work on any machine."""

    Config = MiningConfig
    learns = True

    def __init__(self, config: MiningConfig, pool: MeteredPool, seed: int) -> None:
        super().__init__(config, pool, seed)
        self.knowledge = Knowledge.none(config.table)
        self._iteration = 0

    def _children(self, winners: list[ActionSequence], breeder: Breeder, rng: random.Random) -> list[ActionSequence]:
        parents = list(self.knowledge.portfolio) or winners
        children = []
        for _ in range(self.config.children):
            parent = parents[int(len(parents) * rng.random() ** 2)]
            if rng.random() < 0.5:
                child = breeder.breed(parent, winners + parents)
            else:
                # One program's best sequence is too lean for others, until a general one follows or precedes it.
                child = sum(rng.sample([rng.choice(winners), parent], 2), ())
                start = rng.randrange(len(child) + 1)
                child = child[:start] + child[start + max(0, len(child) - _MAX_LENGTH) :]
            children.append(child[:_MAX_LENGTH])
        return list(dict.fromkeys(children))

    def _finalists(
        self, children: list[ActionSequence], panel: Sequence[Program], rng: random.Random
    ) -> list[ActionSequence]:
        """The children that add most to the portfolio's first sequences, on a part of the panel.

        Each pick is compared with a different number of those sequences, so that short and long budgets both gain.
        """
        columns = rng.sample(range(len(panel)), max(1, len(panel) // _FIRST_ROUND_DIVISOR))
        savings, _ = compete(self.pool, children, [panel[column] for column in columns])
        picks: list[int] = []
        for turn in range(min(self.config.finalists, len(children))):
            leaders = self.knowledge.savings[: _DEPTHS[(self._iteration + turn) % len(_DEPTHS)]]
            bar = leaders[:, columns].max(axis=0) if len(leaders) else SAVING_RANGE[0]
            gains = np.maximum(savings - bar, 0).mean(axis=1) / (
                sequence_costs(children, self.config.table) if len(leaders) else 1
            )
            gains[picks] = -1
            picks.append(int(gains.argmax()))
        return [children[row] for row in picks]

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        config = self.config
        known = self.knowledge
        usable = of_size(programs, config.instructions)
        panel = usable[: config.panel]
        rng = random.Random(f"{self.seed} {self._iteration}")
        features = [outcome.unwrap() for outcome in self.pool.run([Job(first_features, p) for p in panel])]
        described = np.array([describe(row) for row in features], np.float16).astype(np.float32)
        if not np.array_equal(described, known.panel):  # the first iteration, or a schedule's next programs
            savings = compete(self.pool, known.portfolio, panel)[0]
            self.knowledge = known = Knowledge(known.portfolio, known.follows, described, savings)

        searched = rng.sample(usable, min(config.searches, len(usable)))
        jobs = [Job(partial(discover, known, str(rng.random()), config.candidates), p) for p in searched]
        winners = [outcome.value for outcome in self.pool.run(jobs) if outcome.value] or [()]
        follows = _FORGETTING * known.follows
        for winner in winners:
            for earlier, later in pairwise([START, *winner]):
                follows[earlier, later] += 1

        finalists = self._finalists(
            self._children(winners, Breeder(known.transitions(BOLD_EXPLORATION, config.table), rng), rng), panel, rng
        )
        savings, trimmed = compete(self.pool, finalists, panel)
        rows = dict(zip([*known.portfolio, *trimmed], [*known.savings, *savings], strict=True))
        sequences = list(rows)
        savings = np.array(list(rows.values()))
        costs = sequence_costs(sequences, config.table)
        picks = cover(savings, np.ones(len(panel), np.float32), costs, config.portfolio)
        self.knowledge = Knowledge(tuple(sequences[row] for row in picks), follows, described, savings[picks])
        self._iteration += 1
        reached = np.maximum.accumulate(savings[picks]).mean(axis=1)
        return {"panel/first": reached[0], "panel/first_8": reached[:8][-1], "panel/all": reached[-1]}

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        """The best prefix of any sequence of the portfolio."""
        return solve_each(partial(follow_all, self.knowledge.portfolio), None, programs, self.pool)

    def weights(self) -> Arrays:
        return self.knowledge.arrays()

    def load_weights(self, weights: Arrays) -> None:
        self.knowledge = Knowledge.of(weights, self.config.table)

    def training_state(self) -> Arrays:
        return {"iteration": np.array(self._iteration)}

    def load_training_state(self, state: Arrays) -> None:
        self._iteration = int(state["iteration"])
