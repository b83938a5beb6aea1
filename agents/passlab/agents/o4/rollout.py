"""Applies a trained policy until it stops helping. This runs inside sandboxes, without torch or the cost model."""

import random
from contextlib import suppress
from typing import Any

import numpy as np

from passlab.agents.agent import Arrays, Matrix
from passlab.agents.encoders.inference import Weights
from passlab.agents.o4.tokenizer import KEY, PADDING, IrTokenizer, windows
from passlab.compilers.features import Features, scaled
from passlab.compilers.graphs import Graph, State
from passlab.compilers.modules import PassError
from passlab.compilers.passes import PASSES, RISKY_PASSES
from passlab.errors import InputError

WINDOW, KNOWN = "window", "known"
"""In the weights: the length of a window, and which passes are safe and were met in training."""
MOST_WINDOWS = 8
# What a pass's logit loses each time that it is taken, and each time that it is taken in vain.
FATIGUE, DISAPPOINTMENT = 2.0, 2.0
# The share of the loss that is left after each later step that changes the module.
RECOVERY = 0.9
# The answer is the best prefix, so once the safe passes have stalled, one that seldom pays costs nothing to try.
# This is what a risky pass's logit gains with each step in vain.
DARING = 0.4
_RISKY, _RISKY_FATIGUE = np.isin(PASSES, RISKY_PASSES), 3
_EXPLORATION = 0.1


def tokenizer_of(arrays: Arrays) -> IrTokenizer:
    """Raises InputError unless the weights were made for the tokenizer that they hold."""
    try:
        tokenizer = IrTokenizer.of(arrays)
        rows = next(len(table) for name, table in arrays.items() if name.endswith("word_embeddings.weight"))
    except Exception as error:  # `tokenizers` raises the bare class
        raise InputError(f"the weights hold no usable {KEY} or embedding ({error!r}): train them again") from None
    if rows != tokenizer.size:
        raise InputError(
            f"the weights do not fit their tokenizer: they embed {rows} tokens, and it has {tokenizer.size}. "
            "Use a model with the tokenizer that it was trained on"
        )
    return tokenizer


class Rollout:
    def __init__(self, arrays: Arrays) -> None:
        self._weights, self._tokenizer, self._window = Weights(arrays), tokenizer_of(arrays), int(arrays[WINDOW])
        self._unknown = ~arrays[KNOWN]

    def logits(self, ir: str, features: Features) -> Matrix:
        """The counterpart of `networks.PolicyNetwork`."""
        weights, (ids, marks) = self._weights, windows(self._tokenizer.encode(ir), self._window, MOST_WINDOWS)
        present = ids != PADDING
        hidden = weights.encode(weights.table("word")[ids] + weights.arrays["marks.weight"][marks], present)[present]
        return weights.perceptron("head", np.concatenate([hidden.mean(0), hidden.max(0), scaled(features)]))

    def play(
        self, graph: Graph[Any], steps: int, patience: int | None = None, rng: random.Random | None = None
    ) -> list[State[Any]]:
        """The first state and the one after each step. With `rng`, some passes are drawn at random.

        The policy sees only the IR, and would choose the same pass for ever where that changes nothing. So a pass
        is barred until the module has changed since it was last taken, and has to recover from each use.
        """
        states, looked_at = [graph.start], None
        tired, lowest, stale = np.zeros(len(PASSES)), graph.start.instructions, 0
        while len(states) <= steps and stale != patience and (state := states[-1]).instructions:
            if state is not looked_at:
                looked_at, logits = state, self.logits(graph.observe(state, "ir"), state.features)
                logits[self._unknown | (np.arange(len(PASSES)) == state.action)] = -np.inf
                tired *= RECOVERY
            ranking = np.argsort(tired - logits - DARING * stale * _RISKY, kind="stable")
            action = int(ranking[rng.randrange(20) if rng and rng.random() < _EXPLORATION else 0])
            if logits[action] == -np.inf:
                break
            with suppress(PassError):
                state = graph.step(state, action)
            if np.array_equal(state.features, looked_at.features):
                looked_at, logits[action] = state, -np.inf
                tired[action] += DISAPPOINTMENT
            tired[action] += FATIGUE * (_RISKY_FATIGUE if _RISKY[action] else 1)
            hopeful = state.instructions < lowest or (_RISKY[action] and state is not states[-1])
            lowest, stale = min(lowest, state.instructions), 0 if hopeful else stale + 1
            states.append(state)
        return states


def solve(arrays: Arrays, steps: int, patience: int | None, graph: Graph[Any]) -> tuple[int, ...]:
    return min(Rollout(arrays).play(graph, steps, patience), key=graph.cost).sequence
