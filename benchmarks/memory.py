"""Follows one sandbox's memory over a million random steps.

python benchmarks/memory.py [PROGRAM...]
"""

import sys
from pathlib import Path

from passlab.agents.registry import AgentSpec
from passlab.compilers.loading import load_programs
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Limits, Sandbox

STEPS, REPORTS, TARGET_MB = 1_000_000, 10, 300


def megabytes(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) >> 10


def main(specs):
    with Sandbox(Limits(deadline=3)) as sandbox:
        programs, pid = load_programs(specs, sandbox), sandbox.pid
        steps = seed = 0
        for report in range(1, REPORTS + 1):
            while steps < report * STEPS / REPORTS:
                agent = AgentSpec.parse({"name": "random", "episodes": 1}).build(MeteredPool(sandbox), seed)
                steps, seed = steps + agent.config.max_steps * len(agent.solve(programs)), seed + 1
            restarted = " (in a new process, after a pass crashed or hung)" * (sandbox.pid != pid)
            print(f"{steps:9} steps: {megabytes(pid := sandbox.pid, 'VmRSS')} MB{restarted}", flush=True)
        print(f"peak {megabytes(pid, 'VmHWM')} MB; the target is under {TARGET_MB} MB")


if __name__ == "__main__":
    main(sys.argv[1:] or ["builtin-train", "builtin-test"])
