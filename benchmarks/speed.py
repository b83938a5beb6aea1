"""Measures passlab beside CompilerGym, in one run on the same cores, and checks that they agree.

    python benchmarks/speed.py [steps] [vector] [first] [evolution] [scaling]

Run it on a quiet machine. Start-up (of Ray, the sandboxes, CompilerGym and JAX) is left out on both sides.
"""

import itertools
import random
import sys
import time
from contextlib import closing
from operator import methodcaller
from statistics import geometric_mean, median

import gymnasium
import numpy as np

from passlab.agents.evolution.agent import Evolution
from passlab.agents.evolution.strategy import Strategy
from passlab.agents.registry import AgentSpec
from passlab.cluster.local import ray_session
from passlab.compilers.jobs import Job, Setup
from passlab.compilers.loading import load_programs
from passlab.compilers.passes import PASSES
from passlab.experiments.configs.files import read_config
from passlab.measure.replay import confirm
from passlab.measure.scores import reward, score
from passlab.programs.sources import find_sources
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Sandbox
from rival import CompilerGym
from workloads import spread

ID = "passlab.envs:passlab/PhaseOrdering-v0"
STEPS = 100
ENVS = 8  # as in the paper
NEW_PROGRAMS = 1000
GENERATIONS = 15
_growth_limits = itertools.count(50)


def uncached(pool):
    """The pool, with nothing remembered from before: no graph is shared between setups that differ.

    It takes every step as CompilerGym does, so that both sides can be checked to agree.
    """
    return MeteredPool(pool, Setup(max_growth=next(_growth_limits), exact=True))


def report(work, ours, theirs, target):
    ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
    each = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    print(f"== {work}: {geometric_mean(ratios):.2f}x{each}; the target is {target}x", flush=True)


def random_actions(rng):
    return rng.choices(range(len(PASSES)), k=STEPS)


def passes_alone(bitcode, actions):
    from passlab.compilers.llvm10.module import LlvmModule

    module, began = LlvmModule(bitcode), time.perf_counter()
    for action in actions:
        module.run(action)
    return time.perf_counter() - began


def warm_up(sandbox, rival, program):
    """Runs every pass once on each side, which loads the code that only some passes need."""
    env = gymnasium.make(ID, programs=[program], pool=uncached(sandbox))
    env.reset()
    env.step(range(len(PASSES)))
    rival.call("episode", program.ir, list(range(len(PASSES))))


def steps(programs):
    rng, ours, theirs, limits = random.Random(0), [], [], []
    with Sandbox() as sandbox, closing(CompilerGym()) as rival:
        warm_up(sandbox, rival, programs[0])
        for program in programs:
            episodes, seconds = min(40, max(1, 30_000 // program.instructions)), np.zeros(3)
            for _ in range(episodes):
                actions = random_actions(rng)
                env = gymnasium.make(ID, programs=[program], pool=uncached(sandbox))
                env.reset()
                began = time.perf_counter()
                for action in actions:
                    observation, *_ = env.step(action)
                elapsed = time.perf_counter() - began
                _, their_elapsed, their_observation = rival.call("episode", program.ir, actions)
                assert observation.tolist() == their_observation
                seconds += elapsed, their_elapsed, passes_alone(program.ir, actions)
            a, b, bare = 1e6 * seconds / (episodes * STEPS)
            print(f"{program.instructions:7} instructions: {a:7.0f} against {b:7.0f} µs a step, {bare:.0f} in passes")
            ours.append(a), theirs.append(b), limits.append(bare)
    report("Random steps, one environment", ours, theirs, 2.5)
    report("Running every pass whole, with no observation and no process between", limits, theirs, 2.5)


def vector_episode(pool, actors, program, actions):
    """The seconds that passlab and the paper's design take for the same steps. `actions` has a row for each step."""
    import ray

    from passlab.envs.phase_ordering import PhaseOrderingEnv
    from passlab.envs.pooled import PooledVectorEnv

    env = PooledVectorEnv([PhaseOrderingEnv([program], pool=uncached(pool)) for _ in actors])
    env.reset()
    ray.get([actor.call.remote("reset", program.ir) for actor in actors])
    began = time.perf_counter()
    for row in actions:
        observations, *_ = env.step(row)
    middle = time.perf_counter()
    for row in actions.tolist():
        replies = ray.get([actor.call.remote("multistep", [action]) for actor, action in zip(actors, row, strict=True)])
    ended = time.perf_counter()
    assert observations.tolist() == [reply[0] for reply in replies]
    return middle - began, ended - middle


def vector(programs, actors):
    """passlab's pool is on Ray too. On one machine it has one host, which the steps reach through a Unix socket."""
    from passlab.cluster.ray_pool import ray_pool

    rng = random.Random(1)
    ours = []
    theirs = []
    with ray_pool() as pool:
        for program in programs:
            rounds = min(4, max(1, 4000 // program.instructions))
            length = STEPS if program.instructions < 10_000 else STEPS // 2
            seconds = np.zeros(2)
            for _ in range(rounds):
                actions = np.array([random_actions(rng) for _ in range(ENVS)]).T[:length]
                seconds += vector_episode(pool, actors, program, actions)
            our_step, their_step = 1e6 * seconds / (rounds * length * ENVS)
            print(f"{program.instructions:7} instructions: {our_step:7.0f} against {their_step:7.0f} µs a step")
            ours.append(our_step)
            theirs.append(their_step)
    report(f"Random steps, {ENVS} environments over Ray", ours, theirs, 4)


def first():
    """passlab's time includes reading and verifying the file. CompilerGym is handed its bytes."""
    rng, ours, theirs = random.Random(2), [], []
    with Sandbox() as sandbox, closing(CompilerGym()) as rival:
        for source in find_sources([f"sources-train:{NEW_PROGRAMS + 1}"]):
            actions, began = random_actions(rng), time.perf_counter()
            env = gymnasium.make(ID, programs=[source.path], pool=sandbox)
            env.reset()
            for action in actions:
                env.step(action)
            ours.append(time.perf_counter() - began)
            theirs.append(sum(rival.call("episode", source.path.read_bytes(), actions)[:2]))
    ours, theirs = ours[1:], theirs[1:]  # which paid for start-up
    print(f"{sum(ours):.1f} against {sum(theirs):.1f} s")
    report(f"First episode of {STEPS} steps on each of {NEW_PROGRAMS} new programs", ours, theirs, 20)


def paper_design(actors, ozs):
    import ray

    class PaperDesign(Evolution):
        def evaluate(self, population, programs):
            bitcodes = [program.ir for program in programs]
            parts = zip(actors, np.array_split(population, len(actors)), strict=True)
            replies = ray.get([actor.costs.remote(self.config, part, bitcodes) for actor, part in parts])
            costs = np.concatenate(replies).T
            rewards = [reward(p.instructions, ozs[p.name], row) for p, row in zip(programs, costs, strict=True)]
            return np.mean(rewards, axis=0)

    return PaperDesign


def timed_generations(agent, programs):
    """Yields the seconds spent so far, and the generation's metrics."""
    warm = Strategy(agent.config.population, agent.config.parameter_count, 1.0, seed=0)
    warm.ask(), warm.tell(np.zeros(agent.config.population))  # JAX compiles here
    seconds = 0
    while True:
        began = time.perf_counter()
        metrics = agent.train(programs)
        seconds += time.perf_counter() - began
        yield seconds, metrics


def evolution(actors):
    import ray

    from passlab.cluster.ray_pool import ray_pool

    paper = read_config("neuroevolution-paper", ["agent.top_k=10"]).examples[0].agent
    with LocalPool() as local:
        train, test = load_programs(["builtin-train:6"], local), load_programs(["builtin-test"], local)
        ozs = {p.name: local.run([Job(methodcaller("baseline"), p)])[0].unwrap() for p in train}
    ray.get([actor.call.remote("reset", program.ir) for actor in actors for program in train])
    with ray_pool() as pool:

        def fresh():
            metered = uncached(pool)
            metered.run([Job(methodcaller("baseline"), program) for program in train])
            return metered

        def held_out(agent):
            return score(confirm(pool, test, agent.solve(test), run=False))["R"]

        agents = paper.build(fresh(), 0), paper_design(actors, ozs)(paper.config, fresh(), 0)
        ours, theirs = (list(itertools.islice(timed_generations(agent, train), GENERATIONS)) for agent in agents)
        assert [metrics for _, metrics in ours] == [metrics for _, metrics in theirs]
        print(f"{ours[-1][0]:.1f} against {theirs[-1][0]:.1f} s")
        report(f"{GENERATIONS} generations with identical fitness", [ours[-1][0]], [theirs[-1][0]], 4)

        goal, times = held_out(agents[1]), []
        for seed in range(3):
            agent = AgentSpec.parse("lm-ma-es").build(fresh(), seed)
            generations = timed_generations(agent, train)
            times.append(next(s for s, _ in generations if held_out(agent) >= goal or s > theirs[-1][0]))
        print(f"held-out R {goal:.4f} after {', '.join(f'{seconds:.1f}' for seconds in times)} s for three seeds")
        report("Time to that held-out score, median", [median(times)], [theirs[-1][0]], 10)


def scaling():
    from passlab.cluster.ray_pool import ray_pool

    with LocalPool() as local:
        programs = load_programs(["builtin-train"], local)
    seconds = []
    for sandboxes in (2, 1):
        with ray_pool(sandboxes) as pool:
            pool.run([Job(int, lane=lane) for lane in range(sandboxes)])
            agent = AgentSpec.parse({"name": "lm-ma-es", "batch": None}).build(MeteredPool(pool), 0)
            seconds.append(next(itertools.islice(timed_generations(agent, programs), 1, None))[0])
    print(f"{seconds[0]:.1f} against {seconds[1]:.1f} s for two generations")
    report("Two sandboxes against one", seconds[:1], seconds[1:], 1.85)


def main(chosen):
    if {"steps", "vector"} & chosen:
        with LocalPool() as pool:
            programs = spread(pool)
    if "steps" in chosen:
        steps(programs)
    if "first" in chosen:
        first()
    if {"vector", "evolution", "scaling"} & chosen:
        with ray_session():
            import ray

            if "scaling" in chosen:
                scaling()
            if {"vector", "evolution"} & chosen:
                actors = [ray.remote(num_cpus=0)(CompilerGym).remote() for _ in range(ENVS)]
            if "vector" in chosen:
                vector(programs, actors)
            if "evolution" in chosen:
                evolution(actors)


if __name__ == "__main__":
    main(set(sys.argv[1:]) or {"steps", "vector", "first", "evolution", "scaling"})
