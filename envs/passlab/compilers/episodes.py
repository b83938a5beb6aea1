"""The rules of a phase-ordering episode, shared by the environment and by rollouts inside sandboxes."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationInfo, field_validator, model_validator

from passlab.compilers import observations
from passlab.compilers.actions import ActionSequence, ActionTable
from passlab.compilers.features import Features
from passlab.compilers.toolchains import find_toolchain
from passlab.programs.program import DEFAULT_TOOLCHAIN
from passlab.settings import Settings


def _split_names(text: str, table: ActionTable) -> list[str]:
    """Commas separate names too, unless this toolchain's names can hold commas themselves."""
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
            actions = _split_names(actions[0], table)
        if not isinstance(actions, Sequence | np.ndarray):
            return () if actions is None else actions
        return table.names_of(table.number(each if isinstance(each, str) else int(each)) for each in actions)

    @cached_property
    def choices(self) -> ActionSequence:
        """The toolchain's number for each of the config's actions."""
        return self.table.numbers_of(self.actions or self.table.names)


class Rules(Actions):
    needs_vector: ClassVar[bool] = False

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
        size = observations.size_of(self.observation)
        if size is None and self.needs_vector:
            raise ValueError(f"this agent needs a vector to observe: {', '.join(observations.VECTORS)} or embedding")
        if size is None and (self.history or self.mask):
            raise ValueError(f"history and mask need a vector to append to, and {self.observation} is not one")
        if self.top_k > len(self.choices):
            raise ValueError(f"top_k is {self.top_k}, but there are only {len(self.choices)} actions: lower it")
        return self

    @cached_property
    def risky(self) -> list[int]:
        return [action for action, choice in enumerate(self.choices) if self.table.name(choice) in self.table.risky]

    @property
    def observation_size(self) -> int:
        return (observations.size_of(self.observation) or 0) + (self.history + self.mask) * len(self.choices)


class Episode:
    """Keeps an episode's count of steps, its patience and its history."""

    def __init__(self, rules: Rules, cost: int) -> None:
        self.rules = rules
        self.lowest = cost
        self.steps = self._stale = 0
        self._taken = np.zeros(len(rules.choices), np.float32) if rules.history else None
        self._untried = np.ones(len(rules.choices), np.float32) if rules.mask else None

    def record(self, actions: Sequence[int], cost: int, changed: bool = True) -> bool:
        """Counts a step, and returns whether it reached a new lowest cost."""
        self.steps += 1
        if self._taken is not None:
            np.add.at(self._taken, list(actions), 1 / self.rules.max_steps)
        if self._untried is not None:
            if changed:
                self._untried[:] = 1
            else:
                self._untried[list(actions)] = 0
        improved = cost < self.lowest
        self.lowest = min(cost, self.lowest)
        self._stale = 0 if improved else self._stale + 1
        return improved

    @property
    def held_back(self) -> list[int]:
        return self.rules.risky if self.steps < self.rules.cautious_steps else []

    def _mask(self, untried: NDArray[np.float32]) -> NDArray[np.float32]:
        cautious = untried.copy()
        cautious[self.held_back] = 0
        return cautious if cautious.any() else untried

    @property
    def terminated(self) -> bool:
        return self._stale == self.rules.patience or (self._untried is not None and not self._untried.any())

    @property
    def truncated(self) -> bool:
        return self.steps >= self.rules.max_steps and not self.terminated

    def observe(self, features: Features, probed: NDArray[Any] | None = None) -> NDArray[Any]:
        vector = observations.VECTORS[self.rules.observation](features) if probed is None else probed
        extras = [] if self._taken is None else [self._taken]
        extras += [] if self._untried is None else [self._mask(self._untried)]
        return np.concatenate((vector, *extras), dtype=np.float32) if extras else vector
