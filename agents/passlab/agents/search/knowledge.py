"""What mining has learnt, in the form that the search uses."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from passlab.agents.agent import Arrays, Matrix
from passlab.agents.descent.priors import Priors
from passlab.compilers.clang.choices import CHOICES
from passlab.compilers.features import INSTRUCTIONS, Features
from passlab.compilers.passes import PASSES, UNSAFE, actions_of

START = len(PASSES)
"""The last row of `follows`, which is for a sequence's first pass."""
_PADDING = 255
_NEIGHBOURS = 24
_BACKGROUND = 0.3
_SMOOTHING = 25.0
# A sequence costs this many passes more than its length, for opening the module.
_OVERHEAD = 4
_GREEDY_PICKS = 24


def describe(features: Features) -> Matrix:
    """A program's mix of features, whatever its size. The root keeps common ones from drowning the rest."""
    description: Matrix = np.sqrt(features / features[INSTRUCTIONS], dtype=np.float32)
    return description


def _shares(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    shares: NDArray[np.float64] = weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-9)
    return shares


def cover(savings: Matrix, weights: NDArray[np.floating], costs: NDArray[np.floating], count: int) -> list[int]:
    """Picks rows one by one, each for what it adds to the best so far of each column, per unit of its cost."""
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
    portfolio: tuple[bytes, ...]
    """Complementary sequences, the most useful first."""
    follows: Matrix
    """How often each pass (column) came after each other (row) in the best minimal sequences found."""
    panel: Matrix
    """`describe` for each of some training programs."""
    savings: Matrix
    """What each sequence (row) saved over -Oz on each of those programs (column)."""

    @classmethod
    def none(cls) -> "Knowledge":
        empty = np.zeros((0, 0), np.float32)
        return cls((), np.zeros((START + 1, len(PASSES)), np.float32), empty, empty)

    @classmethod
    def of_choices(cls, priors: Priors) -> "Knowledge":
        """For the current toolchain, where what a choice is worth hardly depends on the one before it."""
        gains = np.array([0] * len(PASSES) + [priors.gain(choice) for choice in CHOICES], np.float32)
        follows, empty = np.tile(np.square(gains), (len(gains) + 1, 1)), np.zeros((0, 0), np.float32)
        return cls(tuple(bytes(actions_of(choices)) for choices in priors.portfolio), follows, empty, empty)

    def ranked(self, features: Features) -> list[bytes]:
        """The portfolio, in the order that does best on the training programs most like this one."""
        distances = np.square(self.panel - describe(features)).sum(axis=1)
        near = np.exp(-distances.argsort().argsort() / _NEIGHBOURS)
        weights = (near / near.sum() + _BACKGROUND / len(near)).astype(np.float32)
        picks = cover(self.savings, weights, sequence_costs(self.portfolio), _GREEDY_PICKS)
        return [self.portfolio[row] for row in dict.fromkeys([*picks, *range(len(self.portfolio))])]

    def transitions(self, exploration: float) -> NDArray[np.float64]:
        """For each pass, the cumulative weights of the next, which is any safe pass with chance `exploration`."""
        # A count grows with how often the pass was tried as well as with its worth. The root undoes that.
        overall = _shares(np.sqrt(self.follows.sum(axis=0, dtype=np.float64)))
        weights = _shares(np.sqrt(self.follows) + _SMOOTHING * overall)
        # A table that has columns beyond the passes is for the current toolchain's choices.
        first = 0 if weights.shape[1] == len(PASSES) else len(PASSES)
        weights = (1 - exploration) * weights + exploration / (weights.shape[1] - first)
        weights[:, [*UNSAFE, *range(first)]] = 0
        return np.cumsum(weights, axis=1)

    def arrays(self) -> Arrays:
        halves = {name: getattr(self, name).astype(np.float16) for name in ("panel", "savings")}
        return halves | {"portfolio": pack(self.portfolio), "follows": self.follows}

    @classmethod
    def of(cls, arrays: Arrays) -> "Knowledge":
        matrices = (arrays[name].astype(np.float32) for name in ("follows", "panel", "savings"))
        return cls(unpack(arrays["portfolio"]), *matrices)


def sequence_costs(sequences: tuple[bytes, ...] | list[bytes]) -> Matrix:
    return np.array([len(sequence) + _OVERHEAD for sequence in sequences], np.float32)


def pack(sequences: tuple[bytes, ...] | list[bytes]) -> NDArray[np.uint8]:
    width = max(map(len, sequences), default=0)
    padded = b"".join(sequence.ljust(width, bytes([_PADDING])) for sequence in sequences)
    return np.frombuffer(padded, np.uint8).reshape(len(sequences), width)


def unpack(rows: NDArray[np.uint8]) -> tuple[bytes, ...]:
    return tuple(row.tobytes().rstrip(bytes([_PADDING])) for row in rows)
