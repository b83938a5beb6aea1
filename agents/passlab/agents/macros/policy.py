"""A perceptron that scores macros, on NumPy. Its weights are those of `network.Network`, which trains them."""

from functools import partial
from typing import Any

import numpy as np

from passlab.agents.agent import Arrays, Matrix
from passlab.agents.macros.episode import SUMMARY_SIZE, Library, MacroEpisode, play
from passlab.compilers.actions import ActionSequence
from passlab.compilers.graphs import Graph

IMITATION = "imitation"
"""The name of the agent whose weights the other agents start from."""
CORRECTION = "correction"
"""The key of what evolution adds to the scores: a row for each number of an episode's summary, then a constant one."""
_MODULES_PER_LAYER = 3
_LAYER_NORM_EPSILON = 1e-5


def hidden_layers(weights: Arrays) -> tuple[int, ...]:
    """The width of each hidden layer."""
    widths: list[int] = []
    while (name := f"body.{_MODULES_PER_LAYER * len(widths)}.bias") in weights:
        widths.append(len(weights[name]))
    return tuple(widths)


def macro_scores(weights: Arrays, episode: MacroEpisode) -> Matrix:
    values = episode.observe()
    for layer in range(len(hidden_layers(weights))):
        linear = f"body.{_MODULES_PER_LAYER * layer}"
        norm = f"body.{_MODULES_PER_LAYER * layer + 1}"
        values = weights[f"{linear}.weight"] @ values + weights[f"{linear}.bias"]
        values = (values - values.mean()) / np.sqrt(values.var() + _LAYER_NORM_EPSILON)
        values = np.maximum(values * weights[f"{norm}.weight"] + weights[f"{norm}.bias"], 0)
    scores: Matrix = weights["policy.weight"] @ values + weights["policy.bias"]
    if CORRECTION in weights:
        scores += np.append(episode.history()[:SUMMARY_SIZE], 1) @ weights[CORRECTION]
    return scores


def roll_out(weights: Arrays, graph: Graph[Any]) -> MacroEpisode:
    return play(Library.from_weights(weights), partial(macro_scores, weights), graph)


def solve(weights: Arrays, graph: Graph[Any]) -> ActionSequence:
    return roll_out(weights, graph).best_sequence
