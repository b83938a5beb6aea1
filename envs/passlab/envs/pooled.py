"""Environments whose work is done by a pool, one at a time or many in one request."""

import itertools
import secrets
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from passlab.compilers.jobs import Job, Outcome, Pool
from passlab.errors import PasslabError

R = TypeVar("R")
# A sandbox keeps a module open for each lane, so those of different processes should differ.
_lanes = itertools.count(secrets.randbits(48))
Info = dict[str, Any]
Transition = tuple[Any, float, bool, bool, Info]
Work = Generator[Job[Any], Outcome[Any], R]
"""Code that yields each job it needs and is sent the outcome, so that many can share one round trip."""


def complete(pool: Pool, works: Sequence[Work[R]], lanes: Sequence[int]) -> list[R]:
    """Runs the works side by side, each in its own lane, and returns what they return."""
    returned: dict[int, R] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(works)))
    while True:
        jobs = {}
        for index, reply in replies.items():
            try:
                job = works[index].send(reply)
            except StopIteration as stop:
                returned[index] = stop.value
            else:
                jobs[index] = Job(job.task, job.program, job.setup, job.work, lanes[index])
        if not jobs:
            return [returned[index] for index in range(len(works))]
        replies = dict(zip(jobs, pool.run(list(jobs.values())), strict=True))


class PooledEnv(gymnasium.Env[Any, Any], ABC):
    def __init__(self, pool: Pool, owned: ExitStack) -> None:
        """`owned` is closed with the environment."""
        self.pool, self._owned = pool, owned
        self.lane = next(_lanes)

    @abstractmethod
    def resetting(self, options: Info) -> Work[tuple[Any, Info]]: ...

    @abstractmethod
    def stepping(self, action: Any) -> Work[Transition]: ...

    def trying_reset(self) -> Work[tuple[Any, Info]]:
        """Gives no observation, and an `error`, where a reset would raise one."""
        try:
            return (yield from self.resetting({}))
        except PasslabError as error:
            return None, {"error": str(error)}

    def reseed(self, seed: int | None) -> None:
        super().reset(seed=seed)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self.reseed(seed)
        return complete(self.pool, [self.resetting(options or {})], [self.lane])[0]

    def step(self, action: Any) -> Transition:
        return complete(self.pool, [self.stepping(action)], [self.lane])[0]

    def close(self) -> None:
        self._owned.close()


class PooledVectorEnv(VectorEnv[Any, Any, Any]):
    """Steps all its environments in one request to their pool. One that has ended resets on its next step."""

    def __init__(self, envs: Sequence[PooledEnv], owned: ExitStack | None = None) -> None:
        self.envs, self.num_envs, self._owned = envs, len(envs), owned or ExitStack()
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space, self.single_action_space = (
            envs[0].observation_space,
            envs[0].action_space,
        )
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._ended = np.zeros(self.num_envs, bool)

    def _restarting(self, env: PooledEnv, options: Info) -> Work[Transition]:
        observation, info = yield from env.resetting(options)
        return observation, 0.0, False, False, info

    def _complete(self, works: Sequence[Work[Transition]]) -> tuple[Any, Any, Any, Any, Info]:
        steps = complete(self.envs[0].pool, works, [env.lane for env in self.envs])
        observations, rewards, terminated, truncated, infos = zip(*steps, strict=True)
        self._ended = np.logical_or(terminated, truncated)
        space = self.single_observation_space
        batch = concatenate(space, observations, create_empty_array(space, self.num_envs))
        return batch, np.array(rewards), np.array(terminated), np.array(truncated), _batch_infos(infos)

    def reset(self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None) -> tuple[Any, Info]:
        for index, env in enumerate(self.envs):
            env.reseed(seed[index] if isinstance(seed, Sequence) else None if seed is None else int(seed) + index)
        observations, *_, infos = self._complete([self._restarting(env, options or {}) for env in self.envs])
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        moves = zip(self.envs, self._ended, iterate(self.action_space, actions), strict=True)
        return self._complete([self._restarting(e, {}) if ended else e.stepping(a) for e, ended, a in moves])

    def close_extras(self, **kwargs: Any) -> None:
        self._owned.close()


def _batch_infos(infos: Sequence[Info]) -> Info:
    """Gymnasium's layout, an array and a mask for each key, built a key at a time for speed."""
    batch = {}
    for key in {key: None for info in infos for key in info}:
        batch[f"_{key}"] = mask = np.array([key in info for info in infos])
        values = [info[key] for info in infos if key in info]
        numeric = isinstance(values[0], int | float)
        batch[key] = np.zeros(len(infos), type(values[0])) if numeric else np.full(len(infos), None)
        batch[key][mask] = np.fromiter(values, batch[key].dtype)
    return batch
