"""What greedy and random search share: a budget, the best state so far, and one job for each program."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import Field, PositiveFloat

from passlab.compilers.actions import ActionSequence
from passlab.compilers.episodes import Actions
from passlab.compilers.graphs import Graph, State
from passlab.compilers.jobs import Job, Pool
from passlab.compilers.modules import PassError
from passlab.compilers.passes import SAFE_PASSES
from passlab.measure.replay import Proposal
from passlab.measure.scores import Trace
from passlab.programs.program import Program
from passlab.system.clock import cpu_seconds


class SimpleConfig(Actions):
    family = "search"

    actions: tuple[str, ...] = SAFE_PASSES
    max_steps: int = Field(100, ge=1)
    budget: PositiveFloat | None = None
    """CPU seconds for each program."""


class Explorer:
    """Visits a graph's states, remembers the best, and raises TimeoutError when the budget is spent."""

    def __init__(self, graph: Graph[Any], budget: float | None) -> None:
        self.graph = graph
        self.best = graph.start
        self.trace = [(0.0, graph.cost(graph.start))]
        self._began = cpu_seconds()
        self._budget = budget or math.inf

    def _visit(self, state: State[Any]) -> None:
        if (cost := self.graph.cost(state)) < self.trace[-1][1]:
            self.best = state
            self.trace.append((cpu_seconds() - self._began, cost))
        self._check_time()

    def _check_time(self) -> None:
        if cpu_seconds() - self._began > self._budget:
            raise TimeoutError

    def follow(self, sequence: Iterable[int], start: State[Any] | None = None) -> None:
        """Visits each state until the sequence ends or one of its passes fails."""
        self._check_time()
        with suppress(PassError):
            for state in self.graph.trail(sequence, start):
                self._visit(state)


def follow_all(sequences: Sequence[ActionSequence], explorer: Explorer) -> None:
    for sequence in sequences:
        explorer.follow(sequence)


def _explore(
    search: Callable[[Explorer], None], budget: float | None, graph: Graph[Any]
) -> tuple[tuple[int, ...], Trace]:
    graph.limit_passes(budget or math.inf)
    explorer = Explorer(graph, budget)
    with suppress(TimeoutError):
        search(explorer)
    return explorer.best.sequence, tuple(explorer.trace)


def solve_each(
    search: Callable[[Explorer], None], budget: float | None, programs: Sequence[Program], pool: Pool
) -> list[Proposal]:
    proposals = []
    for outcome in pool.run([Job(partial(_explore, search, budget), program) for program in programs]):
        sequence, trace = outcome.value or ((), ())
        proposals.append(Proposal(sequence, outcome.cpu_seconds, outcome.passes, outcome.error, trace))
    return proposals
