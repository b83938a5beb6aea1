"""The evolved policy, and its episodes. This runs inside sandboxes, on NumPy alone."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt, model_validator

from passlab.agents.macros.options import MacroOption
from passlab.compilers import observations
from passlab.compilers.episodes import Episode
from passlab.compilers.graphs import Graph, State
from passlab.compilers.modules import PassError
from passlab.compilers.passes import REDUCING_PASSES

Parameters = NDArray[np.float32]


class PolicyConfig(MacroOption):
    """A perceptron scores the actions, and a step runs the `top_k` best, highest first."""

    family = "evolution"

    actions: tuple[str, ...] = REDUCING_PASSES
    observation: str = "instcount_norm"
    top_k: int = Field(26, ge=1)
    max_steps: int = Field(4, ge=1)
    patience: int | None = Field(2, ge=1)
    hidden: tuple[PositiveInt, ...] = ()
    """The widths of the hidden layers, which use ReLU."""
    cautious_steps: int = Field(2, ge=0)
    keep: Literal["best", "last"] = "best"
    """Whether an episode's answer ends after its best pass or after its last."""

    def without_effect_on_macros(self) -> tuple[str, ...]:
        return (*super().without_effect_on_macros(), "keep")

    @model_validator(mode="after")
    def _check_observation(self) -> Self:
        self.require_vector()
        return self

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Each layer's weights, with its biases as a last row."""
        widths = self.observation_size, *self.hidden, len(self.choices)
        return [(inputs + 1, outputs) for inputs, outputs in pairwise(widths)]

    @property
    def parameter_count(self) -> int:
        return sum(rows * columns for rows, columns in self.shapes)


def layers_of(config: PolicyConfig, parameters: Parameters) -> list[Parameters]:
    ends = np.cumsum([rows * columns for rows, columns in config.shapes])
    return [part.reshape(shape) for part, shape in zip(np.split(parameters, ends[:-1]), config.shapes, strict=True)]


def choose(
    layers: list[Parameters], observation: NDArray[np.float32], top_k: int, last: Sequence[int] = ()
) -> list[int]:
    """The `top_k` actions that the perceptron scores highest, best first. Those in `last` score lowest."""
    for layer in layers[:-1]:
        observation = np.maximum(observation @ layer[:-1] + layer[-1], 0)
    scores = observation @ layers[-1][:-1] + layers[-1][-1]
    if last:
        scores[last] = -np.inf
    actions: list[int] = np.argsort(-scores, kind="stable")[:top_k].tolist()
    return actions


def _play(config: PolicyConfig, parameters: Parameters, graph: Graph[Any], chosen: list[int]) -> State[Any]:
    """Plays one episode, and adds its actions to `chosen`. A pass that fails ends the episode before its step."""
    layers = layers_of(config, parameters)
    choices = config.choices
    state = graph.start
    best = state
    by_count = graph.by_count
    episode = Episode(config, graph.cost(state))
    with suppress(PassError):
        while not (episode.terminated or episode.truncated):
            observation = episode.extend(observations.compute(config.observation, graph, state))
            actions = choose(layers, observation, config.top_k, episode.held_back)
            chosen += actions
            after = state
            for action in actions:
                after = graph.step(after, choices[action])
                if by_count and after.instructions < best.instructions:
                    best = after
            changed = config.mask and not np.array_equal(after.features, state.features)
            if episode.record(actions, graph.cost(after), changed) and not by_count:
                best = after
            state = after
    return best if config.keep == "best" else state


def solve(config: PolicyConfig, parameters: Parameters, graph: Graph[Any]) -> tuple[int, ...]:
    return _play(config, parameters, graph, []).sequence


class Rollouts(NamedTuple):
    """What several individuals did on one program."""

    costs: list[int]
    unoptimized: int
    oz: int
    spectrum: NDArray[np.int64]
    """How often each of the toolchain's listed actions was chosen."""


def roll_out(config: PolicyConfig, population: Parameters, graph: Graph[Any]) -> Rollouts:
    chosen: list[int] = []
    costs = [int(graph.cost(_play(config, parameters, graph, chosen))) for parameters in population]
    listed = [config.choices[action] for action in chosen if config.choices[action] < len(graph.actions)]
    spectrum = np.bincount(listed, minlength=len(graph.actions))
    return Rollouts(costs, graph.unoptimized(), graph.baseline(), spectrum)
