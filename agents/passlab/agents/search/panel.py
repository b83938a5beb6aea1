"""Tries sequences on a panel of programs, for the miner and for the search for probes."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from passlab.agents.agent import Matrix
from passlab.compilers.actions import ActionSequence
from passlab.compilers.graphs import Graph
from passlab.compilers.jobs import Job, Pool
from passlab.compilers.modules import PassError
from passlab.programs.program import Program

SAVING_RANGE = -0.25, 0.35
"""Savings are clipped to this range, so that no one unusual program decides what a portfolio holds."""
_WHOLE_FLOOR = -3.0  # a short probe may leave far more than -Oz does


def try_out(sequences: Sequence[ActionSequence], whole: bool, graph: Graph[Any]) -> tuple[list[float], list[set[int]]]:
    """For each sequence, what it saves over -Oz, and the places in it of the passes that changed the module.

    A sequence counts at its best prefix, unless `whole` is set.
    """
    savings = []
    active = []
    for sequence in sequences:
        lowest = graph.cost(graph.start)
        changed = []
        used = 0
        with suppress(PassError):
            for place, (before, state) in enumerate(pairwise(chain([graph.start], graph.trail(sequence)))):
                if state is not before:
                    changed.append(place)
                if graph.by_count and (whole or state.instructions < lowest):
                    lowest = state.instructions
                    used = len(changed)
            if changed and not graph.by_count:  # Any other cost is too slow to measure after every pass.
                lowest = graph.cost(state)
                used = len(changed)
        savings.append(1 - lowest / max(graph.baseline(), 1))
        active.append(set(changed[:used]))
    return savings, active


def compete(
    pool: Pool, sequences: Sequence[ActionSequence], programs: Sequence[Program], whole: bool = False
) -> tuple[Matrix, list[ActionSequence]]:
    """Each sequence's saving on each program, and the sequences without the passes that never took part."""
    outcomes = pool.run([Job(partial(try_out, sequences, whole), program) for program in programs])
    done = [outcome.value or ([0.0] * len(sequences), [set()] * len(sequences)) for outcome in outcomes]
    trimmed = [
        tuple(sequence[place] for place in sorted(set().union(*(active[row] for _, active in done))))
        for row, sequence in enumerate(sequences)
    ]
    floor = _WHOLE_FLOOR if whole else SAVING_RANGE[0]
    # Rounded as the stored knowledge is.
    savings = np.clip([saved for saved, _ in done], floor, SAVING_RANGE[1]).astype(np.float16)
    return savings.T.astype(np.float32), trimmed
