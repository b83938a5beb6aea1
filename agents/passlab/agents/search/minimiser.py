"""Drops the passes that a sequence does not need. This runs inside sandboxes."""

import math
from typing import Any

from passlab.compilers.actions import ActionSequence
from passlab.compilers.graphs import Graph
from passlab.compilers.modules import PassError
from passlab.system.clock import cpu_seconds


def minimise(sequence: ActionSequence, seconds: float, graph: Graph[Any]) -> tuple[ActionSequence, bool]:
    """A sequence that costs no more, and whether there was time to show that none of its passes can go."""
    end = cpu_seconds() + seconds

    def attempt(passes: ActionSequence) -> tuple[float, ActionSequence]:
        state = graph.start
        try:
            for action in passes:
                if cpu_seconds() > end:
                    raise TimeoutError
                state = graph.step(state, action)
            return graph.cost(state), state.sequence
        except PassError:
            return math.inf, passes

    try:
        cost, sequence = attempt(sequence)
        # From the end backwards, round and round, since dropping one pass can free another.
        index = len(sequence)
        needed = 0
        while needed < len(sequence):
            index = (min(index, len(sequence)) - 1) % len(sequence)
            shorter_cost, shorter = attempt(sequence[:index] + sequence[index + 1 :])
            needed += 1
            if shorter_cost <= cost:
                cost = shorter_cost
                sequence = shorter
                needed = 0
    except TimeoutError:
        return sequence, False
    return sequence, True
