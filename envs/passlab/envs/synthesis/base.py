"""What the synthesis environments share."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
from gymnasium import spaces

from passlab.compilers.jobs import Pool
from passlab.envs.pooled import PooledEnv, PooledVectorEnv
from passlab.errors import InputError
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.sandbox import Sandbox
from passlab.system.cores import core_count

Memory = dict[str, Any]
"""What all the environments of one training run know together. It holds only what JSON can."""


class SynthesisEnv(PooledEnv):
    """An observation ends with the action mask. The reward comes at the end, with the program in the info."""

    def __init__(self, features: int, actions: int, pool: Pool | None, memory: Memory | None) -> None:
        owned = ExitStack()
        super().__init__(pool or owned.enter_context(Sandbox()), owned)
        self.memory = {} if memory is None else memory
        self.memory.setdefault("episodes", 0)
        self.action_space = spaces.Discrete(actions)
        self.observation_space = spaces.Box(0, 1, (features + actions,), np.float32)
        self._actions = actions

    def _checked(self, action: Any) -> int:
        if not isinstance(action, int | np.integer) or not 0 <= action < self._actions:
            raise InputError(f"the action {action!r} is not in {self.action_space}")
        return int(action)


def vectorise(
    make: Callable[..., SynthesisEnv],
    num_envs: int = 1,
    *,
    pool: Pool | None = None,
    memory: Memory | None = None,
    **options: Any,
) -> PooledVectorEnv:
    shared = {} if memory is None else memory
    with ExitStack() as owned:
        pool = pool or owned.enter_context(LocalPool(core_count(most=num_envs)))
        return PooledVectorEnv([make(pool=pool, memory=shared, **options) for _ in range(num_envs)], owned.pop_all())
