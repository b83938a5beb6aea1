"""The rules of a phase-ordering episode, shared by the environment and by rollouts inside sandboxes."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from passlab.compilers import observations
from passlab.compilers.actions import ActionSequence, ActionTable
from passlab.compilers.features import Features
from passlab.compilers.observations import Vector
from passlab.compilers.toolchains import find_toolchain
from passlab.programs.program import DEFAULT_TOOLCHAIN
from passlab.settings import Settings


def split_names(text: str, table: ActionTable) -> list[str]:
    """The actions in a line of text. Commas separate names too, unless the toolchain's names can hold commas."""
    return text.split() if table.accepts else text.replace(",", " ").split()


class ForToolchain(Settings):
    """A config that knows its toolchain, whose name is its validation context."""

    _toolchain: str = DEFAULT_TOOLCHAIN

    def model_post_init(self, context: Any, /) -> None:
        self._toolchain = context or DEFAULT_TOOLCHAIN

    @property
    def table(self) -> ActionTable:
        """All the actions of the toolchain."""
        return find_toolchain(self._toolchain).actions


class Actions(ForToolchain):
    """The options of an agent that chooses among a toolchain's actions."""

    family: ClassVar[str] = ""
    """Which of a toolchain's `agent_defaults` take the place of this config's own defaults."""

    actions: tuple[str, ...] = ()
    """The actions to choose from, by name or number; action i is then the i-th. All the toolchain's if empty."""

    @model_validator(mode="before")
    @classmethod
    def _apply_toolchain_defaults(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, Mapping):
            return data
        defaults = find_toolchain(info.context or DEFAULT_TOOLCHAIN).agent_defaults(cls.family)
        return {key: value for key, value in defaults.items() if key in cls.model_fields} | dict(data)

    @field_validator("actions", mode="before")
    @classmethod
    def _name_actions(cls, actions: Any, info: ValidationInfo) -> Any:
        table = find_toolchain(info.context or DEFAULT_TOOLCHAIN).actions
        if isinstance(actions, list) and len(actions) == 1 and isinstance(actions[0], str):
            actions = split_names(actions[0], table)
        if not isinstance(actions, Sequence | np.ndarray):
            return () if actions is None else actions
        return table.names_of(table.number(each if isinstance(each, str) else int(each)) for each in actions)

    @cached_property
    def choices(self) -> ActionSequence:
        """The toolchain's number for each of the config's actions."""
        return self.table.numbers_of(self.actions or self.table.names)


class Rules(Actions):
    """What an agent sees in an episode, how long the episode lasts, and what a step earns."""

    observation: str = "autophase"
    top_k: int = Field(1, ge=1)
    """Passes in one step."""
    max_steps: int = Field(100, ge=1)
    patience: int | None = Field(None, ge=1)
    """The episode ends after this many steps in a row without a new lowest cost."""
    history: bool = False
    """Whether the observation ends with how often each action was taken, divided by `max_steps`."""
    mask: bool = False
    """Whether it then ends with a 0 for each action taken in vain since the features last changed, or else 1."""
    cautious_steps: int = Field(0, ge=0)
    """For this many steps the mask also hides the risky passes, and an evolved policy scores them lowest. On
    programs unlike the training ones they may do harm, and the episode then has a good prefix to fall back on."""
    log_reward: bool = False
    """Whether a step's reward is log(cost before / cost after), which stays small where -Oz gains nothing."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.top_k > len(self.choices):
            raise ValueError(f"top_k is {self.top_k}, but there are only {len(self.choices)} actions: lower it")
        if not self.observes_vector and self.observation != observations.GRAPH and (self.history or self.mask):
            raise ValueError(f"history and mask go with a vector or a graph, and {self.observation} is neither")
        return self

    @property
    def observes_vector(self) -> bool:
        return observations.size_of(self.observation) is not None

    def require_vector(self, alternative: str = "") -> None:
        """For the validator of an agent that needs a vector, which must also be one that its toolchain has."""
        if not self.observes_vector:
            vectors = ", ".join(observations.VECTORS)
            raise ValueError(f"this agent needs a vector to observe: {vectors} or embedding{alternative}")
        self.require_offered()

    def require_offered(self) -> None:
        observations.check_offered(self.observation, find_toolchain(self._toolchain))

    @cached_property
    def risky(self) -> list[int]:
        """The config's actions that `cautious_steps` holds back."""
        return [action for action, choice in enumerate(self.choices) if self.table.name(choice) in self.table.risky]

    @property
    def extras_size(self) -> int:
        """The length of the history and the mask together."""
        return (self.history + self.mask) * len(self.choices)

    @property
    def observation_size(self) -> int:
        return (observations.size_of(self.observation) or 0) + self.extras_size


class Episode:
    """Keeps an episode's count of steps, its patience, its history and its mask."""

    def __init__(self, rules: Rules, cost: int) -> None:
        self.rules = rules
        self.lowest = cost
        self.steps = 0
        self.terminated = False
        self.truncated = False
        self._steps_without_gain = 0
        self._in_vain: frozenset[int] = frozenset()
        """The actions that were taken since the features last changed."""
        self._action_count = len(rules.choices)
        self.extras = np.zeros(rules.extras_size, np.float32)
        """The history and then the mask, as far as the rules ask for them. Each step changes this array."""
        self._update_mask()

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.extras = self.extras.copy()
        return twin

    def record(self, actions: Sequence[int], cost: int, changed: bool = True) -> bool:
        """Counts a step, and returns whether it reached a new lowest cost. `changed` says if the features changed."""
        rules = self.rules
        self.steps += 1
        if rules.history:
            for action in actions:
                self.extras[action] += 1 / rules.max_steps
        if rules.mask:
            self._in_vain = frozenset() if changed else self._in_vain.union(actions)
            self._update_mask()
        improved = cost < self.lowest
        if improved:
            self.lowest = cost
        self._steps_without_gain = 0 if improved else self._steps_without_gain + 1
        self.terminated = self._steps_without_gain == rules.patience or len(self._in_vain) == self._action_count
        self.truncated = self.steps >= rules.max_steps and not self.terminated
        return improved

    @property
    def held_back(self) -> list[int]:
        return self.rules.risky if self.steps < self.rules.cautious_steps else []

    @property
    def hidden(self) -> frozenset[int]:
        """The actions that the mask hides. The risky ones come back early if nothing else is left."""
        cautious = self._in_vain.union(self.held_back)
        return cautious if len(cautious) < self._action_count else self._in_vain

    def _update_mask(self) -> None:
        if self.rules.mask:
            mask = self.extras[-self._action_count :]
            mask.fill(1)
            mask.put(list(self.hidden), 0)

    def extend(self, vector: Vector) -> Vector:
        """A new array of the vector, the history and the mask."""
        return np.concatenate((vector, self.extras))

    def observe(self, features: Features) -> Vector:
        """The observation, for rules whose vector follows from the features."""
        return self.extend(observations.VECTORS[self.rules.observation](features))
