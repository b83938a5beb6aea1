"""The jobs behind an environment's reset and step.

A step names the whole sequence so far, so it keeps no state that a sandbox's death could lose. Values
travel as bytes, which pickle fastest.
"""

from passlab.compilers.features import Features
from passlab.compilers.observations import IR, probed
from passlab.compilers.pass_graph import StateGraph

View = tuple[bytes, int, bytes, object]
"""The passes that changed the module, its cost, its features, and any observation not made from those."""


def view(observation: str | None, sequence: bytes, graph: StateGraph) -> View:
    state = graph.walk(sequence)
    seen: object = None
    if observation and (vector := probed(observation)):
        seen = vector(graph, state)
    elif observation:
        module = graph.module(state)
        seen = module.text() if observation == IR else module.observe(observation)
    return bytes(state.sequence), int(graph.cost(state)), state.features.tobytes(), seen


def begin(observation: str | None, graph: StateGraph) -> tuple[int, int, View]:
    """The unoptimised cost, -Oz's, and the first view."""
    return graph.unoptimized(), graph.baseline(), view(observation, b"", graph)


def first_features(graph: StateGraph) -> Features:
    return graph.start.features


def first_cost(graph: StateGraph) -> int:
    return graph.cost(graph.start)
