"""The decisions of some programs, with their labels, as arrays to train on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from passlab.builds.policy.decisions import feature_row
from passlab.compilers.jobs import Job, Pool
from passlab.compilers.options.builder import failing_as_pass
from passlab.errors import InputError
from passlab.programs.program import Program

# A label is scaled to be near 1: a function's by this many bytes, and an option's by this share of the file.
_USUAL_BYTES = 20
_USUAL_SHARE = 0.01
# A scaled label is capped, so that no odd decision outweighs the rest.
_LARGEST_COST = 5


class Examples(NamedTuple):
    features: NDArray[np.float32]
    costs: NDArray[np.float32]
    """What switching each decision adds, scaled, or NaN if it has no label."""

    @property
    def labelled(self) -> Examples:
        has_label = np.isfinite(self.costs)
        return Examples(self.features[has_label], self.costs[has_label])


def _examples_of(graph: Any) -> Examples:
    subject = graph.subject
    with failing_as_pass():
        labels = subject.labels
    subject.forget()
    option_scale = _USUAL_SHARE * subject.size("plain")
    costs = [
        labels.get(decision.choice, np.nan) / (_USUAL_BYTES if decision.touches else option_scale)
        for decision in subject.decisions
    ]
    features = [feature_row(decision.features) for decision in subject.decisions]
    return Examples(np.array(features, np.float32), np.clip(costs, -_LARGEST_COST, _LARGEST_COST, dtype=np.float32))


def gather(programs: Sequence[Program], pool: Pool) -> Examples:
    """Labels what this machine has not labelled yet. A program that cannot be built is left out."""
    outcomes = pool.run([Job(_examples_of, program) for program in programs])
    found = [outcome.value for outcome in outcomes if outcome.value]
    if not any(len(examples.labelled.costs) for examples in found):
        cause = outcomes[0].error or "they are too large"
        raise InputError(f"none of the programs has a decision with a label: {cause}")
    return Examples(*map(np.concatenate, zip(*found, strict=True)))
