"""Measures two of the paper's devices: what the curriculum saves in stage 2, and how soon stage 1 starts to compute.

python benchmarks/curriculum.py sorting [SEEDS] [INPUTS]
python benchmarks/curriculum.py tokens [SEEDS] [ITERATIONS]
"""

import sys
from pathlib import Path
from statistics import median

from passlab.agents.registry import AgentSpec
from passlab.cluster.local import ray_session
from passlab.envs.synthesis.tasks import parse_task
from passlab.experiments.configs.files import read_mapping
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Sandbox

PRESETS = Path(__file__).parents[1] / "tune_configs"
MOST_EPISODES = 6000


def episodes_until_it_sorts(agent, task):
    """Training episodes until the greedy policy has sorted every case at three evaluations in a row."""
    memory = {"episodes": 0}
    streak = []
    while len(streak) < 3 and memory["episodes"] < MOST_EPISODES:
        agent.practise(task, memory)
        sorts = agent.assess(task, thorough=False).metrics["success"] == 1
        streak = [*streak, memory["episodes"]] if sorts else []
    agent.close()
    return streak[0] if len(streak) == 3 else MOST_EPISODES


def sorting(pool, seeds=5, inputs=3):
    stage = read_mapping(PRESETS / "synthesis-paper.yaml")["schedule"][1]
    medians = []
    for curriculum in (True, False):
        task = parse_task({**stage["environment"], "inputs": inputs, "curriculum": curriculum})
        agents = (AgentSpec.parse(stage["agent"]).build(pool, seed) for seed in range(seeds))
        episodes = [episodes_until_it_sorts(agent, task) for agent in agents]
        medians.append(median(episodes))
        print(f"{inputs} inputs, curriculum={curriculum}: {episodes} episodes", flush=True)
    print(f"The curriculum saves {1 - medians[0] / medians[1]:.0%} of the median")


def tokens(pool, seeds=5, iterations=130):
    preset = read_mapping(PRESETS / "synthesis-tokens.yaml")
    for return_latest in (True, False):
        task = parse_task({**preset["schedule"][0]["environment"], "return_latest": return_latest})
        for seed in range(seeds):
            agent = AgentSpec.parse(preset["agent"]).build(pool, seed)
            memory = {}
            for _ in range(iterations):
                agent.practise(task, memory)
            metrics = agent.assess(task, thorough=False).metrics
            agent.close()
            print(f"{return_latest=}, seed {seed}, after {memory['episodes']} episodes: {metrics}", flush=True)


if __name__ == "__main__":
    with ray_session(), Sandbox() as sandbox:
        {"sorting": sorting, "tokens": tokens}[sys.argv[1]](MeteredPool(sandbox), *map(int, sys.argv[2:]))
