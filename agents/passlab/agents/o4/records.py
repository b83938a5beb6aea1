"""Measures what passes do to the modules that an episode goes through. This runs inside sandboxes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from passlab.compilers.graphs import Graph, State
from passlab.compilers.modules import PassError
from passlab.compilers.passes import PASSES, actions_of, names_of
from passlab.measure.scores import reward

# A pass pays later if the module is smaller after it and these than after these alone.
CLEAN_UP = actions_of(["-sroa", "-simplifycfg", "-instcombine", "-early-cse-memssa", "-simplifycfg"])

Record = dict[str, Any]
"""A module and the passes measured on it, as in samples.SCHEMA."""


def _cleaned(state: State[Any], graph: Graph[Any]) -> int | None:
    with suppress(PassError):
        return graph.walk(CLEAN_UP, state).instructions
    return None


def measure(state: State[Any], actions: Sequence[int], later: bool, graph: Graph[Any]) -> Record:
    """A pass that fails gives no sample."""
    first, oz = graph.start.instructions, graph.baseline()
    ir, counts, cleaned = graph.observe(state, "ir"), {}, []
    for action in actions:
        with suppress(PassError):
            counts[action] = (after := graph.step(state, action)).instructions
            cleaned.append(_cleaned(after, graph) if later else None)
    return {
        "sequence": names_of(state.sequence),
        "ir": ir,
        "features": state.features,
        "instructions": state.instructions,
        "unoptimized": first,
        "oz": oz,
        "cleaned": _cleaned(state, graph) if later else None,
        "passes": [PASSES[action] for action in counts],
        "counts": list(counts.values()),
        "rewards": [reward(first, oz, count) - reward(first, oz, state.instructions) for count in counts.values()],
        "cleaned_counts": cleaned,
    }
