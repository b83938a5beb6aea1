"""Times `fork` and the graph observation beside CompilerGym's, in one run on the same cores.

    python benchmarks/environment.py [PROGRAMS...]

Each side first runs the same passes, which is not timed. A fork is timed alone, and again with its first step, since
passlab puts off the copying of a module until then. A graph is timed as the user gets it: as arrays from passlab, and
from CompilerGym both as its NetworkX graph and as the JSON that it makes that from. Neither side caches graphs.
What can be repeated is given as the best of five, and the step as the median of five passes.
"""

import sys
import time
from contextlib import closing
from statistics import geometric_mean, median

import gymnasium

from passlab.compilers.loading import load_programs
from passlab.compilers.passes import actions_of
from passlab.sandbox.sandbox import Sandbox
from rival import CompilerGym

ID = "passlab.envs:passlab/PhaseOrdering-v0"
PROGRAMS = ["builtin-test:3", "sources-validation:5"]
PREFIX = actions_of(["-sroa", "-early-cse"])
BRANCHES = actions_of(["-instcombine", "-simplifycfg", "-gvn", "-dse", "-reassociate"])
TARGETS = {"fork": 10, "fork and step": None, "Programl": 5, "ProgramlJson": None}


def seconds_of(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def our_times(program, sandbox):
    """The seconds for each of `TARGETS`. compilergym_side.py has the counterpart."""
    env = gymnasium.make(ID, programs=[program], pool=sandbox).unwrapped
    env.reset()
    env.step(PREFIX)
    env.observe("graph")  # The first one loads the kernel.
    graph = min(seconds_of(env.observe, "graph") for _ in BRANCHES)
    return {
        "fork": min(seconds_of(env.fork) for _ in BRANCHES),
        "fork and step": median(seconds_of(lambda action: env.fork().step(action), action) for action in BRANCHES),
        "Programl": graph,
        "ProgramlJson": graph,
    }


def main(specs):
    ratios = {name: [] for name in TARGETS}
    with Sandbox() as sandbox, closing(CompilerGym()) as rival:
        for program in sorted(load_programs(specs, sandbox), key=lambda program: program.instructions):
            ours = our_times(program, sandbox)
            theirs = rival.call("time_forks_and_graphs", program.ir, PREFIX, BRANCHES)
            times = (f"{name} {1000 * ours[name]:.3f} against {1000 * theirs[name]:.1f} ms" for name in TARGETS)
            print(f"{program.instructions:6} instructions:", "; ".join(times), flush=True)
            for name in TARGETS:
                ratios[name].append(theirs[name] / ours[name])
    for name, target in TARGETS.items():
        spread = f"{min(ratios[name]):.1f} to {max(ratios[name]):.1f}"
        print(
            f"== {name}: {geometric_mean(ratios[name]):.1f}x ({spread})", f"the target is {target}x" if target else ""
        )


if __name__ == "__main__":
    main(sys.argv[1:] or PROGRAMS)
