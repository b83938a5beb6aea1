"""The rules of a phase-ordering episode, shared by the environment and by rollouts inside sandboxes."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from passlab.compilers import observations
from passlab.compilers.clang.choices import CHOICES
from passlab.compilers.clang.installation import CURRENT
from passlab.compilers.features import Features
from passlab.compilers.passes import ACTIONS, PASSES, RISKY_PASSES, actions_of, names_of
from passlab.compilers.setups import DEFAULT_TOOLCHAIN
from passlab.errors import InputError
from passlab.settings import Settings


class Actions(Settings):
    for_current: ClassVar[Mapping[str, Any]] = MappingProxyType({"actions": CHOICES})
    """The defaults that differ on the current toolchain."""

    actions: tuple[str, ...] = ()
    """The passes to choose from, by name or number; action i is then the i-th. All 124 if empty."""

    @field_validator("actions", mode="before")
    @classmethod
    def _name_passes(cls, passes: Any) -> Any:
        if isinstance(passes, list) and len(passes) == 1 and isinstance(text := passes[0], str):
            passes = (text if ":" in text else text.replace(",", " ")).split()
        if not isinstance(passes, Sequence | np.ndarray):
            return () if passes is None else passes
        return names_of(actions_of(p if isinstance(p, str) else int(p) for p in passes))

    def on(self, toolchain: str) -> Self:
        """With the toolchain's defaults. Raises InputError if an action is another toolchain's."""
        current = toolchain != DEFAULT_TOOLCHAIN
        given = {key: getattr(self, key) for key in self.model_fields_set if key != "actions" or self.actions}
        config = self.parse({**self.for_current, **given}) if current else self
        for name in (name for name in config.actions if (name in CHOICES) != current):
            raise InputError(f"actions: {name} is for toolchain={DEFAULT_TOOLCHAIN if current else CURRENT}")
        return config

    @cached_property
    def choices(self) -> tuple[int, ...]:
        """The pass that each action stands for."""
        return actions_of(self.actions or PASSES)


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
        return [action for action, choice in enumerate(self.choices) if ACTIONS[choice] in RISKY_PASSES]

    @property
    def observation_size(self) -> int:
        return (observations.size_of(self.observation) or 0) + (self.history + self.mask) * len(self.choices)


class Episode:
    """Keeps an episode's count of steps, its patience and its history."""

    def __init__(self, rules: Rules, cost: int) -> None:
        self.rules, self.lowest = rules, cost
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
        self.lowest, self._stale = (cost, 0) if improved else (self.lowest, self._stale + 1)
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
