"""Evolution over macros: each individual is a correction to the scores of an `imitation` policy.

The correction is linear in the summary of the episode so far. The teacher only looks one step ahead, so what its pupil
lacks is timing, and few weights suit a fitness that takes whole episodes to measure. This runs inside sandboxes.
"""

from typing import Any

import numpy as np

from passlab.agents.agent import Arrays
from passlab.agents.evolution.policy import Parameters, Rollouts
from passlab.agents.macros import policy
from passlab.agents.macros.episode import SUMMARY_SIZE, Library
from passlab.compilers.graphs import Graph


def no_correction(start: Arrays) -> Parameters:
    return np.zeros((SUMMARY_SIZE + 1) * len(Library.from_weights(start).macros), np.float32)


def corrected(start: Arrays, parameters: Parameters) -> Arrays:
    return start | {policy.CORRECTION: parameters.reshape(SUMMARY_SIZE + 1, -1)}


def roll_out(start: Arrays, population: Parameters, graph: Graph[Any]) -> Rollouts:
    episodes = [policy.roll_out(corrected(start, parameters), graph) for parameters in population]
    spectrum = np.zeros(len(graph.actions), np.int64)
    uses = np.sum([episode.uses for episode in episodes], axis=0)
    for macro, count in zip(episodes[0].library.macros, uses, strict=True):
        np.add.at(spectrum, list(macro), int(count))
    return Rollouts([episode.lowest_cost for episode in episodes], graph.unoptimized(), graph.baseline(), spectrum)
