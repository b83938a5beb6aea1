"""Makes a synthesis task's environments, and judges a policy on it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from passlab.compilers.jobs import Pool
from passlab.envs.pooled import Info, PooledVectorEnv
from passlab.envs.synthesis.base import Memory, vectorise
from passlab.envs.synthesis.tasks import SynthesisTask

Play = Callable[[PooledVectorEnv, bool], Sequence[Info]]
"""Plays one episode in each environment, greedily or not, and gives each one's last info."""


class Assessment(NamedTuple):
    metrics: dict[str, float]
    """`success`, from 0 to 1, is among them."""
    examples: list[str]
    """Some of the programs that the policy wrote."""


def make_envs(task: SynthesisTask, count: int, pool: Pool, memory: Memory) -> PooledVectorEnv:
    return vectorise(task.environment_class(), count, pool=pool, memory=memory, **task.model_dump())


def assess(task: SynthesisTask, pool: Pool, play: Play, thorough: bool) -> Assessment:
    """Plays in environments with a memory of their own, so that training learns nothing from it."""

    def episodes(count: int, greedy: bool) -> Sequence[Info]:
        return play(make_envs(task.for_assessment(), count, pool, {}), greedy)

    return Assessment(*task.environment_class().assess(episodes, thorough))
