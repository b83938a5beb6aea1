"""The search on one program, a slice at a time. This runs inside sandboxes."""

import math
import random
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from passlab.agents.search.breeding import Breeder
from passlab.agents.search.knowledge import Knowledge
from passlab.compilers import rewards
from passlab.compilers.clock import cpu_seconds
from passlab.compilers.modules import PassError
from passlab.compilers.states import StateGraph

POPULATION = 24
TIES = 2
OPENING = 0.3
GREED = 3.0
PATIENCE = 400
FRESH_LENGTH = 60
STATS = {}


class Found(NamedTuple):
    cost: int
    length: int
    sequence: bytes


@dataclass
class Island:
    """One line of search on one program. It travels between the driver and a sandbox."""

    rng: random.Random
    exploration: float = 0.1
    share: tuple[int, int] = (0, 1)
    """Of n islands, the i-th tries every n-th sequence of the portfolio."""
    suggestions: list[bytes] = field(default_factory=list)
    """Sequences to try first."""
    visitors: list[bytes] = field(default_factory=list)
    """The other islands' best sequences, to breed with."""
    finished: bool = False
    portfolio: list[bytes] | None = None
    opened: int = 0
    population: list[Found] = field(default_factory=list)
    champions: list[Found] = field(default_factory=list)
    """The best of each population that has been given up."""
    candidates: int = 0
    began_at: int = 0
    improved_at: int = 0
    seconds: float = 0.0
    passes: int = 0
    trace: list[tuple[float, int]] = field(default_factory=list)
    """(CPU seconds, cost) at each new best."""

    @property
    def best(self) -> Found | None:
        return min(self.population[:1] + self.champions, default=None)


class Budget(NamedTuple):
    """Limits on an island's whole search, and the moment at which this slice is to end."""

    seconds: float = math.inf
    candidates: float = math.inf
    pause_at: float = math.inf

    def used(self, island: Island) -> float:
        return max(island.seconds / self.seconds, island.candidates / self.candidates)


def _admit(island: Island, found: Found) -> None:
    population = island.population
    if not island.trace or found.cost < island.trace[-1][1]:
        island.trace.append((island.seconds, found.cost))
    if not population or found.cost < population[0].cost:
        island.improved_at = island.candidates
    if found in population:
        return
    # A plateau is crossed by replacing its oldest holder, so that no cost can take the population over.
    ties = [other for other in population if other.cost == found.cost]
    if len(ties) >= TIES:
        population.remove(max(ties) if found < max(ties) or island.rng.random() < 0.5 else max(ties))
    population.append(found)
    population.sort()
    del population[POPULATION:]


def _next(island: Island, breeder: Breeder, budget: Budget) -> bytes:
    portfolio, rng = island.portfolio or [], island.rng
    breeder.move = "open"
    if island.suggestions:
        return island.suggestions.pop(0)
    index = island.share[0] + island.opened * island.share[1]
    if index < len(portfolio) and (budget.used(island) < OPENING or not island.population or rng.random() < 0.1):
        island.opened += 1
        return portfolio[index]
    if island.candidates - island.improved_at > max(PATIENCE, island.improved_at - island.began_at):
        island.champions = sorted({*island.champions, *island.population[:1]})[:POPULATION]
        island.population, island.began_at = [], island.candidates
    if not island.population or (island.candidates - island.began_at < 16 and (island.began_at or not portfolio)):
        return breeder.walk(b"", 8) + rng.choice(portfolio) if portfolio else breeder.walk(b"", FRESH_LENGTH)
    parent = island.population[int(len(island.population) * rng.random() ** GREED)]
    mates = (
        portfolio
        if portfolio and rng.random() < 0.5
        else [f.sequence for f in island.population + island.champions] + island.visitors
    )
    return breeder.breed(parent.sequence, mates)


def refine(knowledge: Knowledge, island: Island, budget: Budget, graph: StateGraph) -> Island:
    """Tries sequences until the slice or the budget ends, keeping the best prefix of each."""
    origin = cpu_seconds() - island.seconds
    end = origin + min(budget.seconds, budget.pause_at)
    if island.portfolio is None:
        island.portfolio = knowledge.ranked(graph.start.features)
    breeder = Breeder(knowledge.transitions(island.exploration), island.rng)
    by_count = graph.setup.reward == rewards.INSTRUCTIONS
    while True:
        sequence = _next(island, breeder, budget)
        state = best = graph.start
        cut = False
        with suppress(PassError):
            for action in sequence:
                state = graph.step(state, action)
                # Other costs are too slow to measure after every pass.
                best = state if state.instructions < best.instructions or not by_count else best
                # The first sequence is always finished, or a small budget would give a large program nothing.
                if cut := (island.candidates > 0 and cpu_seconds() > end):
                    island.suggestions.insert(0, sequence)
                    break
        before = island.seconds
        island.seconds = cpu_seconds() - origin
        island.candidates += not cut
        with suppress(PassError):
            kept = bytes(best.sequence)
            s = STATS.setdefault(breeder.move, [0, 0, 0])
            s[0] += 1
            s[1] += island.seconds - before
            if island.population:
                s[2] += max(0, island.population[0].cost - best.instructions) / graph.baseline()
            _admit(island, Found(int(graph.cost(best)), len(kept), kept))
        if budget.used(island) >= 1 or island.seconds >= budget.pause_at:
            return island
