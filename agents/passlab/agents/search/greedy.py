"""Greedy search: at each step, try every pass and take the best."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from pydantic import Field

from passlab.agents.agent import Agent
from passlab.compilers.episodes import Actions
from passlab.compilers.jobs import Job
from passlab.compilers.modules import PassError
from passlab.compilers.passes import SAFE_PASSES
from passlab.compilers.replay import Proposal
from passlab.compilers.states import StateGraph
from passlab.programs.program import Program


class GreedyConfig(Actions):
    actions: tuple[str, ...] = SAFE_PASSES
    max_steps: int = Field(100, ge=1)


def search(config: GreedyConfig, graph: StateGraph) -> tuple[int, ...]:
    best = graph.start
    for _ in range(config.max_steps):
        current = best
        for action in config.choices:
            with suppress(PassError):
                best = min(best, graph.step(current, action), key=graph.cost)
        if best is current:
            break
    return best.sequence


class GreedySearch(Agent[GreedyConfig]):
    Config = GreedyConfig

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        jobs = [Job(partial(search, self.config), program) for program in programs]
        return [Proposal.of(outcome) for outcome in self.pool.run(jobs)]
