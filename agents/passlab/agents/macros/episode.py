"""An episode whose actions are macros. It runs inside sandboxes, on NumPy alone.

An episode only moves forwards: each step runs one macro on the module that the step before it left. Its answer is the
prefix of all those passes that had the lowest cost.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from passlab.agents.agent import Arrays, Matrix
from passlab.agents.search.knowledge import pack, unpack
from passlab.compilers import features
from passlab.compilers.actions import ActionSequence
from passlab.compilers.graphs import Graph, State
from passlab.compilers.modules import PassError
from passlab.compilers.passes import RISKY_PASSES, actions_of

MACROS = "macros"
"""The name of the agent that mines macros, and their key in stored weights."""
SUMMARY_SIZE = 5
"""How many numbers at the start of a history describe the episode as a whole."""
PROGRESS = 0
"""The place in a history of the share of the episode's steps that have been taken."""
RETURN_SCALE = 10.0
"""What a gain is multiplied by to make a reward, or a critic's target."""
RISKY = frozenset(actions_of(RISKY_PASSES))
_CAUTIOUS_SHARE = 0.25
TEMPERATURE = 0.025
"""What scores are divided by to give the chances of a policy that samples."""
_STEPS = "macro_steps"
_ORDER = "order"
_ORDER_BONUS = 0.1
_USE_PENALTY = 0.05
_FIRST_HARM_WEIGHT = 3.0
_SMALL_GAIN = 0.002


class Library(NamedTuple):
    """The macros that a policy chooses from, and how many of them an episode takes."""

    macros: tuple[ActionSequence, ...]
    """The first is a general clean-up, which has none of the risky passes."""
    steps: int
    order: tuple[int, ...]
    """The best fixed choice for each step."""

    @classmethod
    def from_weights(cls, weights: Arrays) -> Self:
        return cls(unpack(weights[MACROS]), int(weights[_STEPS]), tuple(weights[_ORDER].tolist()))

    def to_weights(self) -> Arrays:
        return {MACROS: pack(self.macros), _STEPS: np.array(self.steps), _ORDER: np.array(self.order, np.int32)}

    def held_back(self, step: int) -> NDArray[np.bool_]:
        """The macros with a risky pass, early in an episode. Their gains keep, but their harm spoils what follows."""
        is_early = step < _CAUTIOUS_SHARE * self.steps
        return np.array([is_early and not RISKY.isdisjoint(macro) for macro in self.macros])

    @property
    def history_size(self) -> int:
        return SUMMARY_SIZE + 4 * len(self.macros)

    @property
    def observation_size(self) -> int:
        return 2 * features.SIZE + self.history_size


def gain(cost_before: float, cost_after: float) -> float:
    """A fall in cost, on a scale that means the same for a module of any size."""
    return math.log(max(cost_before, 1) / max(cost_after, 1))


def harm_weight(progress: float) -> float:
    """What a rise in cost counts for, against an equal fall. There is less left to lose as an episode goes on."""
    return _FIRST_HARM_WEIGHT * (1 - progress) ** 2


def _magnified(value: float) -> float:
    return math.asinh(value / _SMALL_GAIN) / 4


def run_macro(graph: Graph[Any], state: State[Any], macro: ActionSequence) -> tuple[State[Any], State[Any]]:
    """The state after a macro, and the best state from `state` to there. A pass that fails is left out."""
    best = state
    for action in macro:
        with suppress(PassError):
            state = graph.step(state, action)
        if graph.by_count and state.instructions < best.instructions:
            best = state
    return state, min(best, state, key=graph.cost)


@dataclass
class MacroEpisode:
    """It holds no state of the graph, so it can travel between a trainer and a sandbox."""

    library: Library
    features: features.Features
    first_cost: int
    cost: int
    lowest_cost: int
    uses: Matrix
    """How often each macro has been taken."""
    gains: Matrix
    """What each macro gained when it was last taken."""
    in_vain: NDArray[np.bool_]
    """The macros that were taken since the features last changed."""
    sequence: ActionSequence = ()
    best_sequence: ActionSequence = ()
    steps: int = 0
    steps_without_gain: int = 0
    last_gain: float = 0.0

    @classmethod
    def begin(cls, library: Library, graph: Graph[Any]) -> Self:
        """An episode that has taken its first step, which is always the general clean-up."""
        cost = graph.unoptimized()
        zeros = np.zeros(len(library.macros), np.float32)
        episode = cls(library, graph.start.features, cost, cost, cost, zeros, zeros.copy(), zeros.astype(bool))
        return episode.take(0, graph)

    @property
    def is_over(self) -> bool:
        return self.steps >= self.library.steps or bool(self.in_vain.all())

    @property
    def allowed(self) -> NDArray[np.bool_]:
        """The macros that may be taken next. The risky ones come early if nothing else is left."""
        cautious = ~(self.in_vain | self.library.held_back(self.steps))
        return cautious if cautious.any() else ~self.in_vain

    def state(self, graph: Graph[Any]) -> State[Any]:
        return graph.walk(self.sequence)

    def take(self, choice: int, graph: Graph[Any]) -> Self:
        """Runs one macro, and returns this episode."""
        state, best = run_macro(graph, self.state(graph), self.library.macros[choice])
        self.steps += 1
        self.steps_without_gain += 1
        if graph.cost(best) < self.lowest_cost:
            self.lowest_cost = graph.cost(best)
            self.best_sequence = best.sequence
            self.steps_without_gain = 0
        if np.array_equal(state.features, self.features):
            self.in_vain[choice] = True
        else:
            self.in_vain.fill(False)
        self.last_gain = gain(self.cost, graph.cost(state))
        self.uses[choice] += 1
        self.gains[choice] = _magnified(self.last_gain)
        self.cost = graph.cost(state)
        self.features = state.features
        self.sequence = state.sequence
        return self

    def prior(self) -> Matrix:
        """What is added to a policy's scores, so that it leaves the fixed order or repeats itself only for a reason.

        Most macros are worth next to nothing at most steps, and a network's errors would otherwise choose among them.
        """
        prior: Matrix = -_USE_PENALTY * self.uses
        if self.steps < len(self.library.order):
            prior[self.library.order[self.steps]] += _ORDER_BONUS
        return prior

    def history(self) -> Matrix:
        """What a policy knows of the steps so far. It ends with the prior, and then the mask of the allowed macros."""
        summary = (
            self.steps / self.library.steps,
            min(self.steps_without_gain / 4, 2),
            _magnified(self.last_gain),
            _magnified(gain(self.cost, self.lowest_cost)),
            _magnified(gain(self.first_cost, self.lowest_cost)),
        )
        return np.concatenate([summary, np.sqrt(self.uses), self.gains, self.prior(), self.allowed], dtype=np.float32)

    def observe(self) -> Matrix:
        return observations_of(self.features, self.history())

    def best_allowed(self, scores: Matrix) -> int:
        return int(np.where(self.allowed, scores + self.prior(), -np.inf).argmax())


def observations_of(counts: features.Features, histories: Matrix) -> Matrix:
    """A perceptron's input, for one state or for a row of states each."""
    return np.concatenate([features.scaled(counts), histories], axis=-1)


def play(library: Library, scores_of: Callable[[MacroEpisode], Matrix], graph: Graph[Any]) -> MacroEpisode:
    """One episode, in which each step takes the allowed macro with the highest score and prior."""
    episode = MacroEpisode.begin(library, graph)
    while not episode.is_over:
        episode.take(episode.best_allowed(scores_of(episode)), graph)
    return episode
