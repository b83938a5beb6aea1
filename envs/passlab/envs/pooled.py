"""Environments whose work is done by a pool, one at a time or many in one request."""

import itertools
import secrets
import threading
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from typing import Any
from weakref import WeakSet

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from passlab.compilers.jobs import Job, Outcome, Pool
from passlab.errors import PasslabError

# A sandbox keeps a module open for each lane, so those of different processes should differ.
_lanes = itertools.count(secrets.randbits(48))
Info = dict[str, Any]
Transition = tuple[Any, float, bool, bool, Info]
type Work[R] = Generator[Job[Any], Outcome[Any], R]
"""Code that yields each job it needs and is sent the outcome, so that many can share one round trip."""


def complete[R](pool: Pool, works: Sequence[Work[R]], lanes: Sequence[int]) -> list[R]:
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
                jobs[index] = job if job.lane == lanes[index] else job._replace(lane=lanes[index])
        if not jobs:
            return [returned[index] for index in range(len(works))]
        replies = dict(zip(jobs, pool.run(list(jobs.values())), strict=True))


class _Lease:
    """What an environment and its forks hold together. It is released when the last of them is closed."""

    def __init__(self, owned: ExitStack) -> None:
        self.holders: WeakSet[PooledEnv] = WeakSet()
        self.lock = threading.Lock()
        """Forks may step in several threads, but their sandbox serves one at a time."""
        self._owned = owned

    def release(self, holder: PooledEnv) -> None:
        self.holders.discard(holder)
        if not self.holders:
            self._owned.close()


class PooledEnv(gymnasium.Env[Any, Any], ABC):
    """An environment that writes its reset and its step as `Work`, so that a vector of them needs one request."""

    def __init__(self, pool: Pool, owned: ExitStack) -> None:
        """`owned` is closed with the environment."""
        self.pool = pool
        self.lane = next(_lanes)
        self._lease = _Lease(owned)
        self._lease.holders.add(self)

    @abstractmethod
    def resetting(self, options: Info) -> Work[tuple[Any, Info]]: ...

    @abstractmethod
    def stepping(self, action: Any) -> Work[Transition]: ...

    def trying_reset(self) -> Work[tuple[Any, Info]]:
        """Like `resetting`, but where that raises an error, this gives no observation and an `error` in the info."""
        try:
            return (yield from self.resetting({}))
        except PasslabError as error:
            return None, {"error": str(error)}

    def reseed(self, seed: int | None) -> None:
        super().reset(seed=seed)

    def _complete[R](self, work: Work[R]) -> R:
        with self._lease.lock:
            return complete(self.pool, [work], [self.lane])[0]

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self.reseed(seed)
        return self._complete(self.resetting(options or {}))

    def step(self, action: Any) -> Transition:
        return self._complete(self.stepping(action))

    def close(self) -> None:
        self._lease.release(self)


def _restarting(env: PooledEnv, options: Info) -> Work[Transition]:
    observation, info = yield from env.resetting(options)
    return observation, 0.0, False, False, info


class PooledVectorEnv(VectorEnv[Any, Any, Any]):
    """Steps all its environments in one request to their pool. One that has ended resets on its next step."""

    def __init__(self, envs: Sequence[PooledEnv], owned: ExitStack | None = None) -> None:
        self.envs = envs
        self.num_envs = len(envs)
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = envs[0].observation_space
        self.single_action_space = envs[0].action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._owned = owned or ExitStack()
        self._ended = np.zeros(self.num_envs, bool)

    def complete[R](self, works: Sequence[Work[R]]) -> list[R]:
        """Runs one piece of work for each environment, in one request."""
        return complete(self.envs[0].pool, works, [env.lane for env in self.envs])

    def _batch(self, steps: Sequence[Transition]) -> tuple[Any, Any, Any, Any, Info]:
        observations, rewards, terminated, truncated, infos = zip(*steps, strict=True)
        self._ended = np.logical_or(terminated, truncated)
        space = self.single_observation_space
        batch = concatenate(space, observations, create_empty_array(space, self.num_envs))
        return batch, np.array(rewards), np.array(terminated), np.array(truncated), _batch_infos(infos)

    def reset(self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None) -> tuple[Any, Info]:
        for index, env in enumerate(self.envs):
            if isinstance(seed, Sequence):
                env.reseed(seed[index])
            elif seed is not None:
                env.reseed(int(seed) + index)
        observations, *_, infos = self._batch(self.complete([_restarting(env, options or {}) for env in self.envs]))
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        # An environment takes Python's own integers fastest.
        is_flat = isinstance(actions, np.ndarray) and actions.ndim == 1
        each_action = actions.tolist() if is_flat else iterate(self.action_space, actions)
        moves = zip(self.envs, self._ended.tolist(), each_action, strict=True)
        works = [_restarting(env, {}) if ended else env.stepping(action) for env, ended, action in moves]
        return self._batch(self.complete(works))

    def close_extras(self, **kwargs: Any) -> None:
        self._owned.close()


def _batch_infos(infos: Sequence[Info]) -> Info:
    """Gymnasium's layout, an array and a mask for each key, built a key at a time for speed."""
    batch = {}
    for key in {key: None for info in infos for key in info}:
        mask = np.array([key in info for info in infos])
        values = [info[key] for info in infos if key in info]
        is_numeric = isinstance(values[0], int | float)
        batch[key] = np.zeros(len(infos), type(values[0])) if is_numeric else np.full(len(infos), None)
        batch[key][mask] = np.fromiter(values, batch[key].dtype)
        batch[f"_{key}"] = mask
    return batch
