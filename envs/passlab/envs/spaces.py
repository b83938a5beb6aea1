"""The Gymnasium spaces of the phase-ordering environment."""

from typing import Any

import numpy as np
from gymnasium import spaces

from passlab.compilers import ir_graph, observations
from passlab.compilers.episodes import Rules

_LARGEST = np.iinfo(np.int32).max


class Unbounded(spaces.Space[Any]):
    """A space that holds anything but None, for observations of no fixed size: IR text and CompilerGym's objects."""

    def contains(self, x: Any) -> bool:
        return x is not None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unbounded)


def _columns(lowest: list[int], highest: list[int]) -> spaces.Box:
    return spaces.Box(np.array(lowest), np.array(highest), dtype=np.int32)


def graph_space() -> spaces.Graph:
    """A node is its kind, token, function and block, and an edge is its flow and position."""
    return spaces.Graph(
        node_space=_columns([0, 0, -1, -1], [max(ir_graph.Kind), len(ir_graph.TOKENS) - 1, _LARGEST, _LARGEST]),
        edge_space=_columns([0, 0], [max(ir_graph.Flow), _LARGEST]),
    )


def observation_space(rules: Rules) -> spaces.Space[Any]:
    if rules.observation in observations.VECTORS:
        return spaces.Box(0, _LARGEST, (rules.observation_size,), np.float32)
    if rules.observes_vector:
        return spaces.Box(-np.inf, np.inf, (rules.observation_size,), np.float32)
    if rules.observation != observations.GRAPH:
        return Unbounded()
    if rules.extras_size:
        return spaces.Tuple([graph_space(), spaces.Box(0, _LARGEST, (rules.extras_size,), np.float32)])
    return graph_space()


def action_space(rules: Rules) -> spaces.Space[Any]:
    count = len(rules.choices)
    return spaces.Discrete(count) if rules.top_k == 1 else spaces.MultiDiscrete([count] * rules.top_k)
