"""What the teacher found: the cost after each macro at some modules, and so what each macro is worth at each step."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from passlab.agents.agent import Matrix
from passlab.agents.macros.episode import PROGRESS, gain, harm_weight, observations_of
from passlab.agents.tables import rows_of
from passlab.errors import InputError

SCHEMA = pa.schema(
    {
        "program": pa.string(),
        "split": pa.string(),
        "ir": pa.large_string(),
        "features": pa.list_(pa.int32()),
        "cost": pa.int64(),
        "unoptimized": pa.int64(),
        "oz": pa.int64(),
        "lowest": pa.int64(),
        "final": pa.int64(),
        "histories": pa.list_(pa.list_(pa.float32())),
        "costs": pa.list_(pa.int64()),
    },
    {"passlab.format": "1"},
)
"""A row holds one module, with the history of each step that an episode took there. docs/macros.md has the columns."""
SMALL_WORTH = 0.02
"""A network learns asinh(worth / this), so that the rare large gains do not drown the rest."""
_MOST_HARM = 0.004
"""The best prefix is kept, so a rise in cost only loses what was still to be gained, which is about this much."""


def worths_of(row: dict[str, Any]) -> Matrix:
    """What each macro (column) is worth at each of the steps (row) that were taken at a module.

    It is what the macro gains. Harm cannot be undone, so early in an episode it counts for more than a gain does, and
    at the end, when the best prefix is safe, for nothing.
    """
    gains = np.array([gain(row["cost"], cost) for cost in row["costs"]])
    weights = np.array([harm_weight(history[PROGRESS]) for history in row["histories"]])
    worths: Matrix = (gains.clip(0) + weights[:, None] * gains.clip(-_MOST_HARM, 0)).astype(np.float32)
    return worths


@dataclass(frozen=True)
class Lessons:
    """The steps of one split, with a row for each."""

    observations: Matrix
    worths: Matrix
    remaining_gains: Matrix
    """What the episode went on to gain."""

    def __len__(self) -> int:
        return len(self.observations)

    @property
    def allowed(self) -> Matrix:
        """The mask of the macros, with which an observation ends."""
        return self.observations[:, -self.worths.shape[1] :]

    @classmethod
    def read(cls, tables: Iterable[bytes], split: str) -> Self | None:
        """Gives None if there are no lessons of a held-out split. Raises InputError if there are none to train on."""
        observations = []
        worths = []
        remaining_gains = []
        for row in rows_of(tables, split, [name for name in SCHEMA.names if name != "ir"]):
            histories = np.array(row["histories"], np.float32)
            observations.append(observations_of(np.tile(row["features"], (len(histories), 1)), histories))
            worths.append(worths_of(row))
            remaining_gains += [gain(row["lowest"], row["final"])] * len(histories)
        if observations:
            return cls(np.concatenate(observations), np.concatenate(worths), np.array(remaining_gains, np.float32))
        if split == "train":
            raise InputError("the teacher has made no lessons to train on: see its run's failed_episodes")
        return None
