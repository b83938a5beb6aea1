"""The jobs behind an environment's reset and step.

A job names the whole sequence so far, so it needs no state that a sandbox's death could lose, and a copy of an
environment needs no help from its sandbox. Values travel as plain tuples and bytes, which pickle fastest.
"""

from collections.abc import Sequence
from typing import Any

from passlab.compilers.actions import ActionSequence
from passlab.compilers.features import Features
from passlab.compilers.graphs import Graph, State
from passlab.compilers.observations import compute

View = tuple[ActionSequence, int, bytes, object, str, int]
"""The actions that changed the program, its cost, its features, any other observation, how it was miscompiled, and
the graph's `idle_actions` there."""


def _view(observation: str | None, graph: Graph[Any], state: State[Any]) -> View:
    return (
        state.sequence,
        int(graph.cost(state)),
        state.features.tobytes(),
        compute(observation, graph, state) if observation else None,
        state.fault,
        graph.idle_actions(state),
    )


def begin(observation: str | None, graph: Graph[Any]) -> tuple[int, int, View]:
    """The unoptimised cost, the baseline's cost, and the view of the first state."""
    return graph.unoptimized(), graph.baseline(), _view(observation, graph, graph.start)


def advance(observation: str | None, sequence: ActionSequence, step: ActionSequence, graph: Graph[Any]) -> View | None:
    """The view after the actions of `step` have followed those of `sequence`, or None if they changed nothing."""
    before = graph.walk(sequence)
    after = graph.walk(step, before)
    return None if after is before else _view(observation, graph, after)


def observe(names: Sequence[str], sequence: ActionSequence, graph: Graph[Any]) -> list[Any]:
    state = graph.walk(sequence)
    return [compute(name, graph, state) for name in names]


def first_features(graph: Graph[Any]) -> Features:
    return graph.start.features


def first_cost(graph: Graph[Any]) -> int:
    return graph.cost(graph.start)
