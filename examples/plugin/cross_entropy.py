"""The cross-entropy method: learns the chance of each pass at each place of one sequence."""

from functools import partial

import numpy as np
from pydantic import Field, PositiveInt

from passlab.agents.agent import Agent
from passlab.compilers.episodes import Actions
from passlab.compilers.jobs import Job
from passlab.compilers.passes import REDUCING_PASSES


class CrossEntropyConfig(Actions):
    actions: tuple[str, ...] = REDUCING_PASSES
    length: PositiveInt = 30
    population: int = Field(16, ge=4)
    rate: float = Field(0.3, gt=0, lt=1)


def shares_of_oz(sequences, graph):  # this and the next run inside a sandbox
    return [graph.cost(graph.best_prefix(sequence)) / max(graph.baseline(), 1) for sequence in sequences]


def answer(sequence, graph):
    return graph.best_prefix(sequence).sequence


class CrossEntropy(Agent):
    Config = CrossEntropyConfig
    learns = True

    def __init__(self, config, pool, seed):
        super().__init__(config, pool, seed)
        self.passes, self.generation = np.array(config.choices), 0
        self.chances = np.full((config.length, len(self.passes)), 1 / len(self.passes))

    def train(self, programs):
        rng, config = np.random.default_rng([self.seed, self.generation]), self.config
        drawn = rng.multinomial(1, self.chances, (config.population, config.length))  # one-hot
        task = partial(shares_of_oz, self.passes[drawn.argmax(2)].tolist())
        batch = [programs[index] for index in rng.permutation(len(programs))[:4]]
        outcomes = self.pool.run([Job(task, program) for program in batch])
        shares = np.mean([outcome.unwrap() for outcome in outcomes], axis=0)
        elite = drawn[shares.argsort()[: config.population // 4]]
        self.chances += config.rate * (elite.mean(axis=0) - self.chances)
        self.generation += 1
        return {"share_of_oz": shares.mean()}

    def solve(self, programs):
        return self.propose(partial(answer, self.passes[self.chances.argmax(1)].tolist()), programs)

    def weights(self):
        return {"chances": self.chances, "generation": np.array(self.generation)}

    def load_weights(self, weights):
        self.chances, self.generation = weights["chances"].copy(), int(weights["generation"])
