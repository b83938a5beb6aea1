"""Makes a synthesis task's environments, and judges a policy on it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from passlab.compilers.jobs import Pool
from passlab.envs.pooled import Info, PooledVectorEnv
from passlab.envs.synthesis import sorting, tokens
from passlab.envs.synthesis.base import Memory
from passlab.envs.synthesis.tasks import SynthesisTask, TokenConfig

SAMPLES, _QUICK_SAMPLES = 1000, 200
Play = Callable[[PooledVectorEnv, bool], Sequence[Info]]
"""Plays one episode in each environment, greedily or not, and gives each one's last info."""


class Assessment(NamedTuple):
    metrics: dict[str, float]
    """`success` is among them, from 0 to 1."""
    examples: list[str]


def make_envs(task: SynthesisTask, count: int, pool: Pool, memory: Memory) -> PooledVectorEnv:
    make = tokens.make_vector_env if isinstance(task, TokenConfig) else sorting.make_vector_env
    return make(count, pool=pool, memory=memory, **task.model_dump())


def assess(task: SynthesisTask, pool: Pool, play: Play, thorough: bool) -> Assessment:
    """In environments with a memory of their own, so that training learns nothing from it."""
    if isinstance(task, TokenConfig):
        infos = play(make_envs(task, SAMPLES if thorough else _QUICK_SAMPLES, pool, {}), False)
        computing = [info for info in infos if info["computes"]]
        metrics = {
            "success": sum(info["valid"] for info in infos) / len(infos),
            "distinct": len({info["program"] for info in computing}) / len(infos),
            "distinct_behaviours": len({info["outputs"] for info in computing}) / len(infos),
        }
        return Assessment(metrics, [info["program"] for info in infos[:20]])
    [info] = play(make_envs(task.model_copy(update={"curriculum": False}), 1, pool, {}), True)
    metrics = {"success": info["success"], "comparators": info["comparators"]}
    return Assessment(metrics | ({"latency_ns": info["latency"]} if info["latency"] else {}), [info["program"]])
