"""What mining has learnt, in the form that the search uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from passlab.agents import storage
from passlab.agents.agent import Arrays, Matrix
from passlab.agents.search.priors import Priors
from passlab.compilers.actions import ActionSequence, ActionTable
from passlab.compilers.features import INSTRUCTIONS, Features
from passlab.compilers.toolchains import Toolchain

START = -1
"""The row of `follows` that is for a sequence's first pass."""
_EMPTY = np.zeros((0, 0), np.float32)
_NEIGHBOURS = 24
_BACKGROUND = 0.3
_SMOOTHING = 25.0
# A sequence costs this many passes more than its length, for opening the module.
_OVERHEAD = 4
_GREEDY_PICKS = 24


def describe(features: Features) -> Matrix:
    """A program's mix of features, whatever its size. The square root keeps common features from dominating."""
    description: Matrix = np.sqrt(features / features[INSTRUCTIONS], dtype=np.float32)
    return description


def _shares(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    shares: NDArray[np.float64] = weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-9)
    return shares


def cover(savings: Matrix, weights: NDArray[np.floating], costs: NDArray[np.floating], count: int) -> list[int]:
    """Picks sequences (rows) that complement each other on the programs (columns).

    Each pick is the one that most improves on the earlier picks' best savings, per unit of its cost.
    """
    best = np.minimum(savings.min(axis=0), 0)
    picks: list[int] = []
    for _ in range(min(count, len(savings))):
        # The first is judged without its cost, since nearly all of its gain is one that any sequence has.
        gains = np.maximum(savings - best, 0) @ weights / (costs if picks else 1)
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        best = np.maximum(best, savings[picks[-1]])
    return picks


@dataclass(frozen=True, eq=False)
class Knowledge:
    portfolio: tuple[ActionSequence, ...]
    """Complementary sequences, the most useful first."""
    follows: Matrix
    """How often each pass (column) came after each other (row) in the best minimal sequences found."""
    panel: Matrix
    """`describe` for each of some training programs."""
    savings: Matrix
    """What each sequence (row) saved over -Oz on each of those programs (column)."""

    @classmethod
    def none(cls, table: ActionTable) -> Self:
        return cls((), np.zeros((len(table) + 1, len(table)), np.float32), _EMPTY, _EMPTY)

    @classmethod
    def shipped(cls, toolchain: Toolchain, reward: str = "") -> Self:
        path = storage.shipped(toolchain.miner, toolchain.name, reward)
        return cls.of(storage.load(path)[0], toolchain.actions) if path.exists() else cls.none(toolchain.actions)

    @classmethod
    def of(cls, arrays: Arrays, table: ActionTable) -> Self:
        """From the weights of either miner. The choice miner finds what an action is worth whatever came before it."""
        if "follows" in arrays:
            matrices = (arrays[name].astype(np.float32) for name in ("follows", "panel", "savings"))
            return cls(unpack(arrays["portfolio"]), *matrices)
        priors = Priors.of(arrays)
        gains = np.array([priors.gain(name) for name in table.names], np.float32)
        follows = np.tile(np.square(gains), (len(table) + 1, 1))
        return cls(tuple(map(table.numbers_of, priors.portfolio)), follows, _EMPTY, _EMPTY)

    def ranked(self, features: Features, table: ActionTable) -> list[ActionSequence]:
        """The portfolio, in the order that does best on the training programs most like this one."""
        if not self.savings.size:
            return list(self.portfolio)
        distances = np.square(self.panel - describe(features)).sum(axis=1)
        near = np.exp(-distances.argsort().argsort() / _NEIGHBOURS)
        weights = (near / near.sum() + _BACKGROUND / len(near)).astype(np.float32)
        picks = cover(self.savings, weights, sequence_costs(self.portfolio, table), _GREEDY_PICKS)
        return [self.portfolio[row] for row in dict.fromkeys([*picks, *range(len(self.portfolio))])]

    def promising(self, table: ActionTable) -> list[int]:
        """Every safe action: the risky ones, and then the others by how often they help in a given time."""
        popularity = self.follows.sum(axis=0) / table.times
        ranked = sorted(range(len(table)), key=lambda action: -popularity[action])
        actions = dict.fromkeys([*table.numbers_of(table.risky), *ranked])
        return [action for action in actions if action not in table.forbidden()]

    def transitions(self, exploration: float, table: ActionTable) -> NDArray[np.float64]:
        """For each pass, the cumulative weights of the next, which is any safe pass with chance `exploration`."""
        # A count grows with how often the pass was tried as well as with its worth. The root undoes that.
        overall = _shares(np.sqrt(self.follows.sum(axis=0, dtype=np.float64)))
        weights = _shares(np.sqrt(self.follows) + _SMOOTHING * overall)
        weights = (1 - exploration) * weights + exploration / len(table)
        weights /= table.times  # A slow pass has to help more often to be worth trying.
        weights[:, list(table.forbidden())] = 0
        return np.cumsum(weights, axis=1)

    def arrays(self) -> Arrays:
        halves = {name: getattr(self, name).astype(np.float16) for name in ("panel", "savings")}
        return halves | {"portfolio": pack(self.portfolio), "follows": self.follows}


def sequence_costs(sequences: Sequence[ActionSequence], table: ActionTable) -> Matrix:
    times = [sum(table.times[action] for action in sequence) for sequence in sequences]
    return np.array(times, np.float32) + _OVERHEAD


def pack(sequences: Sequence[ActionSequence]) -> NDArray[np.uint16]:
    """A row for each sequence, padded with the largest number of the array's type."""
    rows = np.full((len(sequences), max(map(len, sequences), default=0)), np.iinfo(np.uint16).max, np.uint16)
    for row, sequence in zip(rows, sequences, strict=True):
        row[: len(sequence)] = sequence
    return rows


def unpack(rows: NDArray[np.unsignedinteger]) -> tuple[ActionSequence, ...]:
    padding = np.iinfo(rows.dtype).max
    return tuple(tuple(row[row != padding].tolist()) for row in rows)
