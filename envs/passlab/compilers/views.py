"""The jobs behind an environment's reset and step.

A step names the whole sequence so far, so it keeps no state that a sandbox's death could lose. Values travel as plain
tuples and bytes, which pickle fastest.
"""

from typing import Any

from passlab.compilers.actions import ActionSequence
from passlab.compilers.features import Features
from passlab.compilers.graphs import Graph
from passlab.compilers.observations import probed

View = tuple[ActionSequence, int, bytes, object, str, int]
"""The actions that changed the program, its cost, its features, any other observation, how it was miscompiled, and
the graph's `idle_actions` there."""


def view(observation: str | None, sequence: ActionSequence, graph: Graph[Any]) -> View:
    state = graph.walk(sequence)
    seen: object = None
    if observation and (vector := probed(observation)):
        seen = vector(graph, state)
    elif observation:
        seen = graph.observe(state, observation)
    return (
        state.sequence,
        int(graph.cost(state)),
        state.features.tobytes(),
        seen,
        state.fault,
        graph.idle_actions(state),
    )


def begin(observation: str | None, graph: Graph[Any]) -> tuple[int, int, View]:
    """The unoptimised cost, -Oz's, and the first view."""
    return graph.unoptimized(), graph.baseline(), view(observation, (), graph)


def first_features(graph: Graph[Any]) -> Features:
    return graph.start.features


def first_cost(graph: Graph[Any]) -> int:
    return graph.cost(graph.start)
