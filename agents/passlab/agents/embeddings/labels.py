"""The right answers to the two tasks. Only training and assessment compute them."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passlab.compilers.graphs import Graph
from passlab.compilers.modules import PassError
from passlab.compilers.passes import PASSES

_NEVER = np.iinfo(np.int32).max


def label(graph: Graph[Any]) -> NDArray[np.int32]:
    """The count after each pass alone, then the first count and -Oz's. This runs inside sandboxes."""
    counts = np.full(len(PASSES) + 2, _NEVER, np.int32)
    for action in range(len(PASSES)):
        with suppress(PassError):
            counts[action] = graph.step(graph.start, action).instructions
    counts[-2:] = graph.start.instructions, graph.baseline()
    return counts


class Labels:
    def __init__(self, counts: NDArray[np.int32]) -> None:
        singles, first, oz = counts[:, :-2], counts[:, -2], counts[:, -1]
        lowest = singles.min(axis=1, keepdims=True)
        self.best = singles == lowest
        """Which passes tie for the lowest count."""
        self.improvable = lowest[:, 0] < first
        self.oz_benefit = (100 * (first - oz) / first).astype(np.float32)

    def score(self, scores: NDArray[np.floating], oz_benefit: NDArray[np.floating]) -> dict[str, float]:
        """In percent. `scores` has one for each pass on each program, and the highest is the answer."""
        ranking = np.argsort(-scores, axis=1, kind="stable")[:, :5]
        right, exact = (
            np.take_along_axis(self.best, ranking, 1)[self.improvable],
            ranking == self.best.argmax(1)[:, None],
        )
        metrics = {"oz_mae": float(np.abs(oz_benefit - self.oz_benefit).mean())}
        for suffix, hits in (("", right), ("_strict", exact)):
            for k in (1, 5):
                metrics[f"top{k}{suffix}"] = 100 * float(hits[:, :k].any(axis=1).sum()) / max(len(hits), 1)
        return metrics
