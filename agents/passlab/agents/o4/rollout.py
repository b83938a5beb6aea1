"""Applies a trained O4 policy, pass after pass. This runs inside sandboxes, without torch or the cost model."""

import random
from contextlib import suppress
from typing import Any

import numpy as np

from passlab.agents.agent import Arrays, Matrix
from passlab.agents.encoders.inference import NumpyNetwork
from passlab.agents.macros.episode import TEMPERATURE, Library, MacroEpisode, play
from passlab.agents.o4.inputs import NO_HISTORY, InputFormat
from passlab.agents.o4.tokenizer import PADDING_ID
from passlab.compilers.actions import ActionSequence
from passlab.compilers.features import Features
from passlab.compilers.graphs import Graph, State
from passlab.compilers.modules import PassError
from passlab.compilers.passes import PASSES, RISKY_PASSES

ALLOWED_PASSES = "known"
"""The key, in stored weights, of a flag for each pass that the policy may take."""
MOST_WINDOWS = 8

_IS_RISKY = np.isin(PASSES, RISKY_PASSES)
_USE_PENALTY = np.where(_IS_RISKY, 6.0, 2.0)
"""What each pass's logit loses every time that the pass is taken."""
_IDLE_PENALTY = 2.0
"""What the logit loses beyond that if the pass changed no feature."""
_PENALTY_DECAY = 0.9
"""The share of the penalties that is left after each step that changes the module."""
_STALL_BONUS = 0.4
"""What a risky pass's logit gains with each stalled step. Trying one is free, since the answer is the best prefix."""
_EXPLORATION = 0.1
_EXPLORED_PASSES = 20


class Rollout:
    def __init__(self, weights: Arrays) -> None:
        self._network = NumpyNetwork(weights)
        self._inputs = InputFormat.from_weights(weights)
        self._allowed = weights[ALLOWED_PASSES]

    def logits(self, ir: str, features: Features, history: Matrix = NO_HISTORY) -> Matrix:
        """What `networks.PolicyNetwork` gives, computed on NumPy."""
        return self._logits_of(self._read(ir), features, history)

    def _read(self, ir: str) -> Matrix:
        """The encoder's summary of a module."""
        network = self._network
        ids, marks = self._inputs.windows(self._inputs.tokenizer.encode(ir), MOST_WINDOWS)
        present = ids != PADDING_ID
        hidden = network.encode(network.embeddings("word")[ids] + network.arrays["marks.weight"][marks], present)
        return np.concatenate([hidden[present].mean(0), hidden[present].max(0)])

    def _logits_of(self, summary: Matrix, features: Features, history: Matrix) -> Matrix:
        return self._network.perceptron("head", np.concatenate([summary, self._inputs.features(features, history)]))

    def play_macros(self, library: Library, temperature: float, graph: Graph[Any]) -> MacroEpisode:
        """A policy's logits are its values divided by its `temperature`. It reads the IR when the features change."""
        summaries: dict[bytes, Matrix] = {}

        def scores_of(episode: MacroEpisode) -> Matrix:
            key = episode.features.tobytes()
            if key not in summaries:
                summaries[key] = self._read(graph.observe(episode.state(graph), "ir"))
            return temperature * self._logits_of(summaries[key], episode.features, episode.history())

        return play(library, scores_of, graph)

    def _allowed_logits(self, graph: Graph[Any], state: State[Any]) -> Matrix:
        return np.where(self._allowed, self.logits(graph.observe(state, "ir"), state.features), -np.inf)

    def play_unguarded(self, graph: Graph[Any], steps: int) -> list[State[Any]]:
        """The paper's rollout. It ends at a pass that changes nothing, which the policy would choose for ever."""
        states = [graph.start]
        with suppress(PassError):
            while len(states) <= steps and states[-1].instructions:
                after = graph.step(states[-1], int(self._allowed_logits(graph, states[-1]).argmax()))
                if after is states[-1]:
                    break
                states.append(after)
        return states

    def play(
        self, graph: Graph[Any], steps: int, patience: int | None = None, rng: random.Random | None = None
    ) -> list[State[Any]]:
        """The first state and the state after each step. With `rng`, some steps take a random one of the best passes.

        The policy sees only the IR, so it would repeat itself. To guard against that, a pass is barred until another
        has changed the module, and each use puts a penalty on its logit.
        """
        states = [graph.start]
        penalties = np.zeros(len(PASSES))
        lowest = graph.start.instructions
        stalled_steps = 0
        needs_logits = True
        while len(states) <= steps and stalled_steps != patience and states[-1].instructions:
            before = states[-1]
            if needs_logits:
                logits = self._allowed_logits(graph, before)
                if before.parent:
                    logits[before.action] = -np.inf
                penalties *= _PENALTY_DECAY
            ranking = np.argsort(penalties - logits - _STALL_BONUS * stalled_steps * _IS_RISKY, kind="stable")
            rank = rng.randrange(_EXPLORED_PASSES) if rng and rng.random() < _EXPLORATION else 0
            action = int(ranking[rank])
            if logits[action] == -np.inf:
                break
            try:
                after = graph.step(before, action)
            except PassError:
                after = before
            needs_logits = not np.array_equal(after.features, before.features)
            if not needs_logits:
                logits[action] = -np.inf
                penalties[action] += _IDLE_PENALTY
            penalties[action] += _USE_PENALTY[action]
            is_progress = after.instructions < lowest or (_IS_RISKY[action] and after is not before)
            stalled_steps = 0 if is_progress else stalled_steps + 1
            lowest = min(lowest, after.instructions)
            states.append(after)
        return states


def solve(weights: Arrays, steps: int, patience: int | None, guarded: bool, graph: Graph[Any]) -> ActionSequence:
    rollout = Rollout(weights)
    states = rollout.play(graph, steps, patience) if guarded else rollout.play_unguarded(graph, steps)
    return min(states, key=graph.cost).sequence


def solve_with_macros(weights: Arrays, temperature: float, graph: Graph[Any]) -> ActionSequence:
    library = Library.from_weights(weights)
    return Rollout(weights).play_macros(library, max(temperature, TEMPERATURE), graph).best_sequence
