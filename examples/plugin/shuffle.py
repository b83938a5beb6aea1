"""Tries the useful passes in twenty random orders, and answers with the best."""

import random
from functools import partial

from passlab.agents.agent import Agent


def best_shuffle(seed, graph):  # This runs inside a sandbox, with one program's graph of states.
    rng = random.Random(seed)
    passes = graph.actions.numbers_of(graph.actions.useful)
    states = [graph.best_prefix(rng.sample(passes, len(passes))) for _ in range(20)]
    return min(states, key=graph.cost).sequence


class Shuffle(Agent):
    def solve(self, programs):
        return self.propose(partial(best_shuffle, self.seed), programs)
