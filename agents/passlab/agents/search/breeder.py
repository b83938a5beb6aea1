"""Makes new sequences out of good ones."""

import random
from bisect import bisect
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from passlab.compilers.actions import ActionSequence

MAX_LENGTH = 120
# How often each move is tried.
MOVES = {
    "insert": 2.5,
    "delete": 1.0,
    "replace": 1.5,
    "shift": 0.5,
    "extend": 3.0,
    "append": 1.5,
    "prepend": 1.0,
    "splice": 1.5,
    "graft": 3.0,
}


class Breeder:
    def __init__(self, transitions: NDArray[np.float64], rng: random.Random) -> None:
        """`transitions` has a row of cumulative weights for each action, and a last one for a sequence's start."""
        self._rows = [memoryview(row) for row in transitions]
        self._rng = rng

    def walk(self, after: ActionSequence, length: int) -> ActionSequence:
        """Passes that have tended to help after the last of `after`, and after each other."""
        start = len(self._rows) - 1
        action = min(after[-1], start) if after else start  # an unlisted action has no row of its own
        actions = []
        for _ in range(length):
            row = self._rows[action]
            action = bisect(row, self._rng.random() * row[-1])
            actions.append(action)
        return tuple(actions)

    def _span(self, mean: float) -> int:
        return 1 + int(self._rng.expovariate(1 / mean))

    def breed(self, parent: ActionSequence, mates: Sequence[ActionSequence]) -> ActionSequence:
        rng = self._rng
        [move] = rng.choices(list(MOVES), MOVES.values())  # type: ignore[arg-type]
        mate = rng.choice(mates)
        at = rng.randint(0, len(parent))
        mate_at = rng.randint(0, len(mate))
        head = parent[:at]
        rest = parent[at:]
        match move:
            case "insert":
                child = head + self.walk(head, self._span(2)) + rest
            case "delete":
                child = head + rest[self._span(2) :]
            case "replace":
                child = head + self.walk(head, self._span(2)) + rest[self._span(2) :]
            case "shift":
                others = head + rest[1:]
                to = rng.randint(0, len(parent))
                child = others[:to] + rest[:1] + others[to:]
            case "extend":
                child = parent + self.walk(parent, 4 + self._span(8))
            case "append":
                child = parent + mate[mate_at * rng.randint(0, 1) :]
            case "prepend":
                child = mate[: self._span(6)] + parent
            case "splice":
                child = head + mate[mate_at * rng.randint(0, 1) :]
            case _:
                child = head + mate[mate_at : mate_at + self._span(5)] + rest
        # A change may leave work for passes that the parent had no need of.
        return (child + self.walk(child, 3))[:MAX_LENGTH]
