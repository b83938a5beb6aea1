"""One line of genetic search on one program, called an island. This runs inside sandboxes, a slice of time at a time.

An island first tries the mined portfolio, and then breeds its best sequences. When its population stops improving, it
sets that population aside and starts a fresh one. Now and then it sweeps: it tries each pass, with a clean-up, at the
end of its best sequence, which finds the rare passes that breeding seldom draws.
"""

import math
import random
from bisect import insort
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from passlab.agents.search.breeder import Breeder
from passlab.agents.search.knowledge import Knowledge
from passlab.compilers.actions import ActionSequence
from passlab.compilers.graphs import Graph, State
from passlab.compilers.modules import PassError
from passlab.system.clock import cpu_seconds

SECONDS_PER_INSTRUCTION = 1e-6
"""About how long one pass takes, for each instruction of the module."""
SLICE_SECONDS = 0.25
"""How long a sandbox works between reports: what a crash can lose, and what Ctrl-C waits for."""
POPULATION = 12
MOST_TIES = 3
"""How many sequences of equal cost a population keeps. The newest always gets in, so the search can cross a plateau."""
PORTFOLIO_SHARE = 0.3
"""The share of the budget that goes to the portfolio before any breeding."""
GREED = 3.0
"""How strongly the choice of a parent favours the best sequences."""
EXPLORATION = 0.2
"""The chance that a new pass is drawn evenly from all passes, and not from those that mining found useful."""
BOLD_EXPLORATION = 0.5
"""The same chance, once the search has stalled."""
# These three count the candidates that have been tried since the last improvement.
STALLED_AFTER = 400
RESTART_AFTER = 500
GIVE_UP_AFTER = 3000
SWEEP_AFTER = 60
"""A new best sequence is swept after this many of them."""
FIRST_SWEEP_SHARE = 0.5
"""The share of the time after which the first sweep starts, if none has by then."""
FOUNDERS = 16
"""How many random sequences a fresh population starts with."""
FOUNDER_LENGTH = 60


class Found(NamedTuple):
    """A sequence that has been tried. The lowest cost sorts first, and of equal costs the shortest sequence."""

    cost: int
    length: int
    sequence: ActionSequence


@dataclass
class Island:
    """The state of the search. It travels between the driver and a sandbox."""

    rng: random.Random
    boldness: float = 0.0
    """The least chance of exploring boldly."""
    share: tuple[int, int] = (0, 1)
    """Of n islands, the i-th tries every n-th sequence of the portfolio."""
    suggestions: list[ActionSequence] = field(default_factory=list)
    """Sequences to try first."""
    visitors: list[ActionSequence] = field(default_factory=list)
    """The other islands' best sequences, to breed with."""
    finished: bool = False
    portfolio: list[ActionSequence] | None = None
    portfolio_tried: int = 0
    population: list[Found] = field(default_factory=list)
    champions: list[Found] = field(default_factory=list)
    """The best of each population that has been given up."""
    candidates: int = 0
    """How many sequences the island has tried."""
    began_at: int = 0
    """The value of `candidates` when the present population began."""
    improved_at: int = 0
    """Its value when that population last improved."""
    best_at: int = 0
    """Its value when the island last found a new best."""
    sweep: list[int] = field(default_factory=list)
    """The actions that the sweep under way has yet to try."""
    swept: int | None = None
    """The population's best cost when the last sweep ended."""
    seconds: float = 0.0
    trace: list[tuple[float, int]] = field(default_factory=list)
    """(CPU seconds, cost) at each new best."""

    @property
    def best(self) -> Found | None:
        return min(self.population[:1] + self.champions, default=None)


class Allowance(NamedTuple):
    """Limits on an island's whole search, and the moment at which this slice is to end."""

    seconds: float = math.inf
    candidates: float = math.inf
    pause_at: float = math.inf

    def used(self, island: Island) -> float:
        """The share of the allowance that the island has spent."""
        return max(island.seconds / self.seconds, island.candidates / self.candidates)


def _found_at(state: State[Any], graph: Graph[Any]) -> Found | None:
    """None if the state's cost cannot be measured."""
    try:
        return Found(int(graph.cost(state)), len(state.sequence), state.sequence)
    except PassError:
        return None


def _admit(island: Island, found: Found) -> None:
    """Adds a sequence to the population, which then drops its worst."""
    population = island.population
    if not island.trace or found.cost < island.trace[-1][1]:
        island.trace.append((island.seconds, found.cost))
        island.best_at = island.candidates
    if not population or found.cost < population[0].cost:
        island.improved_at = island.candidates
    if found not in population:
        if len(ties := [other for other in population if other.cost == found.cost]) >= MOST_TIES:
            population.remove(ties[-1])
        insort(population, found)
        del population[POPULATION:]


def _next_candidate(island: Island, usual: Breeder, bold: Breeder, budget: Allowance) -> ActionSequence:
    portfolio = island.portfolio or []
    rng = island.rng
    if island.suggestions:
        return island.suggestions.pop(0)
    index = island.share[0] + island.portfolio_tried * island.share[1]
    if index < len(portfolio) and (
        budget.used(island) < PORTFOLIO_SHARE or not island.population or rng.random() < 0.1
    ):
        island.portfolio_tried += 1
        return portfolio[index]
    stale = island.candidates - island.improved_at
    if stale > max(RESTART_AFTER, island.improved_at - island.began_at):
        island.champions = sorted({*island.champions, *island.population[:1]})[:POPULATION]
        island.population = []
        island.began_at = island.candidates
    if not island.population or (island.candidates - island.began_at < FOUNDERS and (island.began_at or not portfolio)):
        # Early passes decide most, so a fresh population starts with unusual ones.
        return bold.walk((), 8) + rng.choice(portfolio) if portfolio else bold.walk((), FOUNDER_LENGTH)
    parent = island.population[int(len(island.population) * rng.random() ** GREED)]
    relatives = [found.sequence for found in island.population + island.champions] + island.visitors
    breeder = bold if rng.random() < max(island.boldness, stale / STALLED_AFTER) else usual
    return breeder.breed(parent.sequence, portfolio if portfolio and rng.random() < 0.5 else relatives)


def _is_time_to_sweep(island: Island, budget: Allowance) -> bool:
    """A search whose budget is a number of candidates never sweeps, since one sweep would use most of them."""
    if island.sweep or not island.population or island.population[0].cost == island.swept or math.isinf(budget.seconds):
        return False
    is_overdue = island.swept is None and budget.used(island) > FIRST_SWEEP_SHARE
    return is_overdue or island.candidates - island.improved_at > SWEEP_AFTER


def _sweep_once(island: Island, graph: Graph[Any], until: float) -> Found | None:
    """Tries the sweep's next pass at the end of the best sequence. Gives None if that does not help."""
    best = island.population[0]
    move = (island.sweep.pop(0), *graph.actions.numbers_of(graph.actions.clean_up))
    state = graph.best_prefix(best.sequence + move, until=until)
    island.swept = min(state.instructions, best.cost)
    return _found_at(state, graph) if state.instructions < best.cost else None


def _try_candidate(island: Island, sequence: ActionSequence, graph: Graph[Any], until: float) -> Found | None:
    """The sequence's best prefix, as far as there is time for it."""
    if not island.candidates:  # The first is always finished, or a small budget would give a large program nothing.
        until = math.inf
    best = graph.best_prefix(sequence, first_state(graph), until)
    if cpu_seconds() > until:  # The graph remembers the prefix, so the next slice resumes it for nothing.
        island.suggestions.insert(0, sequence)
    else:
        island.candidates += 1
    return _found_at(best, graph)


def _hopeless(island: Island, budget: Allowance) -> bool:
    """Whether the island has found nothing new for so long that the rest of its budget would be wasted."""
    found_at = island.trace[-1][0] if island.trace else 0
    idle = island.seconds - found_at
    return island.candidates - island.best_at > GIVE_UP_AFTER and idle > max(found_at, budget.seconds / 3)


def first_state(graph: Graph[Any]) -> State[Any]:
    """Where a search starts: without the exception handlers, if the user has promised that nothing throws."""
    if graph.setup.no_exceptions and graph.actions.drops_exceptions:
        return graph.step(graph.start, graph.actions.number(graph.actions.drops_exceptions))
    return graph.start


def refine(knowledge: Knowledge, island: Island, budget: Allowance, graph: Graph[Any]) -> Island:
    """Tries sequences until the slice or the budget ends, keeping the best prefix of each."""
    graph.limit_passes(budget.seconds)
    origin = cpu_seconds() - island.seconds
    end = origin + min(budget.seconds, budget.pause_at)
    if island.portfolio is None:
        island.portfolio = [*graph.openings, *knowledge.ranked(graph.start.features, graph.actions)]
    usual = Breeder(knowledge.transitions(EXPLORATION, graph.actions), island.rng)
    bold = Breeder(knowledge.transitions(BOLD_EXPLORATION, graph.actions), island.rng)
    can_sweep = graph.by_count and bool(graph.actions.clean_up)
    while True:
        if can_sweep and _is_time_to_sweep(island, budget):
            island.sweep = knowledge.promising(graph.actions)
        if island.sweep:
            found = _sweep_once(island, graph, origin + budget.seconds)
        else:
            found = _try_candidate(island, _next_candidate(island, usual, bold, budget), graph, end)
        island.seconds = cpu_seconds() - origin
        if found:
            _admit(island, found)
        island.finished = budget.used(island) >= 1 or _hopeless(island, budget)
        if island.finished or island.seconds >= budget.pause_at:
            return island
