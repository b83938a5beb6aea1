"""What the synthesis environments share."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from passlab.compilers.jobs import Pool
from passlab.envs.pooled import Info, PooledEnv, PooledVectorEnv
from passlab.envs.synthesis.tasks import SynthesisTask
from passlab.errors import InputError
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.sandbox import Sandbox
from passlab.system.cores import core_count

Memory = dict[str, Any]
"""What all the environments of one training run know together. It holds only what JSON can."""
Episodes = Callable[[int, bool], Sequence[Info]]
"""Plays a number of episodes with the policy, greedily or not, and gives the last info of each."""


class SynthesisEnv(PooledEnv):
    """The base of every task's environment.

    An observation is the task's features, from 0 to 1, and then the action mask. The reward comes at the end, and
    the last info has the `program` and its `success`. It takes a `render_mode`, as libraries expect, but draws nothing.
    """

    def __init__(
        self, task: SynthesisTask, features: int, actions: int, pool: Pool | None, memory: Memory | None
    ) -> None:
        owned = ExitStack()
        super().__init__(pool or owned.enter_context(Sandbox()), owned)
        self.memory = {} if memory is None else memory
        self.memory.setdefault("episodes", 0)
        self.action_space = spaces.Discrete(actions)
        self.observation_space = spaces.Box(0, 1, (features + actions,), np.float32)
        self._task = task
        self._actions = actions
        self._allowed = np.ones(actions, bool)

    def action_masks(self) -> NDArray[np.bool_]:
        """Which actions the last observation allowed, as MaskablePPO asks."""
        return self._allowed.copy()

    def checked(self, action: Any) -> int:
        if not isinstance(action, int | np.integer) or not 0 <= action < self._actions:
            raise InputError(f"the action {action!r} is not in {self.action_space}")
        return int(action)

    def observation(self, features: ArrayLike, allowed: ArrayLike, favoured: ArrayLike = 0.0) -> NDArray[np.float32]:
        """The features and the mask. `favoured` is each action's chance of being taken whatever the policy prefers.

        The mask has 0 for a forbidden action, and otherwise 1 less that chance, which includes the task's epsilon.
        An agent makes those chances part of its policy, so its gradient stays on-policy.
        """
        mask = np.asarray(allowed, np.float32)
        self._allowed = mask > 0
        epsilon = self._task.epsilon * 0.5 ** (self.memory["episodes"] / self._task.epsilon_half_life)
        chances = epsilon / max(1, mask.sum()) + np.asarray(favoured)
        return np.concatenate((np.asarray(features), mask * (1 - chances)), dtype=np.float32)

    @classmethod
    def assess(cls, play: Episodes, thorough: bool) -> tuple[dict[str, float], list[str]]:
        """A policy's metrics and programs. By default the metrics are the numbers in one greedy episode's last info."""
        [info] = play(1, True)
        metrics = {name: float(value) for name, value in info.items() if isinstance(value, int | float)}
        return metrics, [info["program"]]


def vectorise(
    make: Callable[..., SynthesisEnv],
    num_envs: int = 1,
    *,
    pool: Pool | None = None,
    memory: Memory | None = None,
    **options: Any,
) -> PooledVectorEnv:
    """Environments that share one memory and one pool, which is their own unless it is given."""
    shared = {} if memory is None else memory
    with ExitStack() as owned:
        pool = pool or owned.enter_context(LocalPool(core_count(most=num_envs)))
        return PooledVectorEnv([make(pool=pool, memory=shared, **options) for _ in range(num_envs)], owned.pop_all())
