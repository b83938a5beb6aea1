"""Greedy search: at each step, try every pass and take the best."""

from collections.abc import Sequence
from functools import partial

from passlab.agents.agent import Agent
from passlab.agents.search.explorer import Explorer, SimpleConfig, solve_each
from passlab.measure.replay import Proposal
from passlab.programs.program import Program


def search(config: SimpleConfig, explorer: Explorer) -> None:
    for _ in range(config.max_steps):
        current = explorer.best
        for action in config.choices:
            explorer.follow([action], current)
        if explorer.best is current:
            return


class GreedySearch(Agent[SimpleConfig]):
    Config = SimpleConfig

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        return solve_each(partial(search, self.config), self.config.budget, programs, self.pool)
