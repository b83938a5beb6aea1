"""The right answers to the two tasks: a program's best single pass, and the share of it that -Oz removes."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passlab.compilers.graphs import Graph
from passlab.compilers.modules import PassError
from passlab.compilers.passes import PASSES

_FAILED_PASS = np.iinfo(np.int32).max


def measure_labels(graph: Graph[Any]) -> NDArray[np.int32]:
    """The instruction count after each pass alone, then the unoptimised count and -Oz's. This runs in sandboxes."""
    counts = np.full(len(PASSES) + 2, _FAILED_PASS, np.int32)
    for action in range(len(PASSES)):
        with suppress(PassError):
            counts[action] = graph.step(graph.start, action).instructions
    counts[-2] = graph.start.instructions
    counts[-1] = graph.baseline()
    return counts


def _percent_found(hits: NDArray[np.bool_]) -> float:
    return 100 * float(hits.any(axis=1).sum()) / max(len(hits), 1)


class Labels:
    def __init__(self, counts: NDArray[np.int32]) -> None:
        """`counts` has a row from `measure_labels` for each program."""
        after_pass = counts[:, :-2]
        unoptimized = counts[:, -2]
        lowest = after_pass.min(axis=1)
        self.best = after_pass == lowest[:, None]
        """For each program, which passes tie for the lowest count."""
        self.improvable = lowest < unoptimized
        """Whether any single pass makes the program smaller."""
        self.oz_benefit = (100 * (unoptimized - counts[:, -1]) / unoptimized).astype(np.float32)

    def score(self, pass_scores: NDArray[np.floating], oz_benefit: NDArray[np.floating]) -> dict[str, float]:
        """Accuracies and the mean absolute error, in percent. The passes with the highest scores are the answers.

        The plain accuracies accept any of the best passes, and leave out programs that no pass improves. The strict
        ones count every program, and accept only the best pass with the lowest number.
        """
        answers = np.argsort(-pass_scores, axis=1, kind="stable")[:, :5]
        hits = np.take_along_axis(self.best, answers, 1)[self.improvable]
        strict_hits = answers == self.best.argmax(1)[:, None]
        return {
            "oz_mae": float(np.abs(oz_benefit - self.oz_benefit).mean()),
            "top1": _percent_found(hits[:, :1]),
            "top5": _percent_found(hits),
            "top1_strict": _percent_found(strict_hits[:, :1]),
            "top5_strict": _percent_found(strict_hits),
        }
