"""Random search: random episodes, keeping the best prefix of any."""

import random
from collections.abc import Sequence
from functools import partial

from pydantic import Field

from passlab.agents.agent import Agent
from passlab.agents.search.explorer import Explorer, SimpleConfig, solve_each
from passlab.measure.replay import Proposal
from passlab.programs.program import Program

_EPISODES = 20


class RandomConfig(SimpleConfig):
    episodes: int | None = Field(None, ge=1)
    """For each program. By default as many as the budget allows, or 20 without one."""


def search(config: RandomConfig, seed: int, explorer: Explorer) -> None:
    rng = random.Random(f"{seed} {explorer.graph.program.digest}")
    for _ in range(config.episodes or (10**9 if config.budget else _EPISODES)):
        explorer.follow(rng.choices(config.choices, k=config.max_steps))


class RandomSearch(Agent[RandomConfig]):
    Config = RandomConfig

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        return solve_each(partial(search, self.config, self.seed), self.config.budget, programs, self.pool)
