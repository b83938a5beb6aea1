"""The pool and its scheduler at a scale that one machine does not have. SIMULATED: the sandboxes only sleep.

    python benchmarks/scale.py pool      256 sandboxes at a population of 1,000
    python benchmarks/scale.py sweep     the driver's memory over 200 real trials

Everything else is real: Ray, the reservations, the hosts, the dispatcher and LM-MA-ES. Each simulated episode takes
as long as a real one, recorded here first, took on the same program.
"""

import itertools
import os
import random
import sys
import tempfile
import time
from functools import partial
from statistics import fmean

import numpy as np
import psutil

from passlab.agents.evolution import policy
from passlab.agents.registry import AgentSpec
from passlab.cluster import local
from passlab.compilers.jobs import Job, Outcome, Setup
from passlab.compilers.loading import load_programs
from passlab.compilers.passes import PASSES
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool
from passlab.system.garbage import collect_seldom

SANDBOXES = 256
POPULATION = 1000
GENERATIONS = 5
RECORDED = 8
TRIALS = 200


class Sleeper:
    """In place of a sandbox."""

    def __init__(self, times, limits):
        self._times = times

    def run(self, jobs):
        [job] = jobs
        count = len(job.task.args[1])
        time.sleep(seconds := sum(random.choices(self._times[job.program.digest], k=count)))
        costs = [random.randrange(400, 500) for _ in range(count)]
        return [Outcome(policy.Rollouts(costs, 1000, 500, np.zeros(len(PASSES), int)), "", seconds)]

    def close(self):
        pass


def record_episodes(spec):
    """The programs, and by each one's digest the CPU seconds of some real episodes."""
    with LocalPool() as real:
        programs = load_programs(sys.argv[2:] or ["builtin-train", "builtin-test"], real)
        # Among 256 sandboxes, an episode seldom finds its passes already run.
        individuals = np.random.default_rng(0).normal(0, 0.1, (RECORDED, spec.config.parameter_count)).astype("f")
        times = {}
        for program in programs:
            jobs = [
                Job(partial(policy.solve, spec.config, individual), program, Setup(owner=str(number)))
                for number, individual in enumerate(individuals)
            ]
            times[program.digest] = [outcome.cpu_seconds for outcome in real.run(jobs)]
    return programs, times


def time_generations(title, agent, programs):
    began = time.perf_counter()
    cpu_before = time.process_time()
    slept_before = agent.pool.cpu_seconds
    for _ in range(GENERATIONS):
        agent.train(programs)
    wall = time.perf_counter() - began
    cpu = time.process_time() - cpu_before
    slept = agent.pool.cpu_seconds - slept_before
    print(f"{title}: {slept / (wall * SANDBOXES):.1%} busy (target 90%), {wall / GENERATIONS:.2f} s a generation")
    print(f"  one core of the driver feeds {slept / cpu:.0f} sandboxes")


def pool_benchmark():
    spec = AgentSpec.parse({"name": "lm-ma-es", "population": POPULATION})
    programs, times = record_episodes(spec)
    episode = fmean(itertools.chain(*times.values()))
    collect_seldom()  # as a trial does
    local.core_count = lambda: SANDBOXES
    os.environ |= {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
    with local.ray_session():
        from passlab.cluster.hosts import SandboxConfig
        from passlab.cluster.ray_pool import ray_pool

        with ray_pool(config=SandboxConfig(make=partial(Sleeper, times)), reserve=True) as pool:
            while sum(pool.directory.hosts().sizes.values()) < SANDBOXES:
                time.sleep(0.2)
            agent = spec.build(MeteredPool(pool), 0)
            print(f"SIMULATED: {SANDBOXES} sandboxes, {POPULATION} individuals")
            print(f"{spec.config.batch} of {len(programs)} programs a generation, {1e3 * episode:.1f} ms an episode")
            for _ in range(2):  # JAX compiles
                agent.train(programs)
            time_generations("The first generations, on programs that are mostly new", agent, programs)
            agent.evaluate(np.zeros((100, spec.config.parameter_count), np.float32), programs)
            time_generations("Once every program has been drawn", agent, programs)


def sweep_benchmark():
    from passlab.experiments.configs.sweep import SweepConfig
    from passlab.experiments.sweeps.runner import run_sweep

    agent = {"name": "lm-ma-es", "population": 4, "top_k": {"randint": [1, 6]}}
    config = {
        "agent": agent,
        "train": "builtin-train/csv_stream",
        "budget": {"iterations": 10},
        "tune": {"samples": TRIALS},
    }
    ended = itertools.count(1)

    def notify(trial):
        if trial.status != "running" and (count := next(ended)) % (TRIALS // 8) == 0:
            print(f"{count} trials: {psutil.Process().memory_info().rss >> 20} MB", flush=True)

    with tempfile.TemporaryDirectory() as os.environ["PASSLAB_HOME"]:
        run_sweep(SweepConfig.parse(config), "scale", notify)


if __name__ == "__main__":
    import scale  # so that the hosts can find `Sleeper`

    {"pool": scale.pool_benchmark, "sweep": scale.sweep_benchmark}[sys.argv[1]]()
