"""Random search: random episodes, keeping the best prefix of any."""

import random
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


class RandomConfig(Actions):
    actions: tuple[str, ...] = SAFE_PASSES
    episodes: int = Field(20, ge=1)
    """For each program."""
    max_steps: int = Field(100, ge=1)


def search(config: RandomConfig, seed: int, graph: StateGraph) -> tuple[int, ...]:
    rng, best = random.Random(f"{seed} {graph.program.digest}"), graph.start
    for _ in range(config.episodes):
        state = graph.start
        with suppress(PassError):
            for action in rng.choices(config.choices, k=config.max_steps):
                state = graph.step(state, action)
                best = min(best, state, key=graph.cost)
    return best.sequence


class RandomSearch(Agent[RandomConfig]):
    Config = RandomConfig

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        jobs = [Job(partial(search, self.config, self.seed), program) for program in programs]
        return [Proposal.of(outcome) for outcome in self.pool.run(jobs)]
