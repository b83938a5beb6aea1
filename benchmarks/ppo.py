"""Times the default PPO agent's steps on builtin-train, with a sandbox for each core.

    python benchmarks/ppo.py [ITERATIONS]

Steps a second need a quiet machine. The CPU time for each step does not, and says where the work is.
"""

import sys
import time

from passlab.agents.registry import AgentSpec
from passlab.cluster.local import ray_session
from passlab.compilers.loading import load_programs
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool


def main(iterations):
    with LocalPool() as local:
        programs = load_programs(["builtin-train"], local)
    with ray_session():
        from passlab.cluster.ray_pool import ray_pool

        with ray_pool() as shared:
            pool = MeteredPool(shared)
            agent = AgentSpec.parse("ppo").build(pool, 0)
            agent.train(programs)  # This one pays for the start.
            for iteration in range(2, iterations + 1):
                began = time.process_time()
                worked = pool.cpu_seconds
                metrics = agent.train(programs)
                in_trainer = 1e6 * (time.process_time() - began) / metrics["steps"]
                in_sandboxes = 1e6 * (pool.cpu_seconds - worked) / metrics["steps"]
                print(
                    f"iteration {iteration}: {metrics['steps_per_second']:.0f} steps a second; "
                    f"CPU for each: {in_trainer:.0f} µs in the trainer, {in_sandboxes:.0f} µs in the sandboxes",
                    flush=True,
                )
            agent.close()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 8)
