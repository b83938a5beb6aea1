"""Scores the search on ten whole programs, beside -Oz and greedy search run to its end.

    python benchmarks/large_programs.py greedy [TOOLCHAIN]    # about half an hour of CPU, once: its answers are kept
    python benchmarks/large_programs.py search [SECONDS [TOOLCHAIN]]

Seven programs are the validation packages. The other three hold packages that the portfolio was mined on.
"""

import json
import sys
from statistics import geometric_mean

from passlab import paths
from passlab.agents.registry import AgentSpec
from passlab.compilers.loading import load_programs
from passlab.measure.replay import confirm
from passlab.measure.scores import reward
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool
from workloads import whole_package, whole_packages

VALIDATION = ("webrtcvad", "hiredis", "marisa-trie", "pyworld", "ruamel-yaml-clib", "daqp", "fasttext")


def program_paths():
    for name in ("argon2-cffi-bindings", *VALIDATION, "brotli"):
        yield whole_package(name)
    yield whole_packages("eight-packages", [*VALIDATION, "tskit"])


def solve(agent, program, pool):
    """The replayed result of an agent's answer."""
    metered = MeteredPool(pool)
    proposals = AgentSpec.parse(agent, program.toolchain).build(metered, 0).solve([program])
    return confirm(metered, [program], proposals, run=False)[0]


def greedy_file(program):
    """Greedy search is slow and deterministic, so its instruction count and its CPU seconds are kept."""
    return paths.cache() / "benchmarks" / f"greedy-{program.digest}.json"


def run_greedy(toolchain="llvm-10"):
    with LocalPool(1) as pool:
        for path in program_paths():
            [program] = load_programs([path], pool, toolchain=toolchain)
            if not greedy_file(program).exists():
                result = solve("greedy", program, pool)
                greedy_file(program).write_text(json.dumps([result.cost, result.cpu_seconds]))


def run_search(seconds=10, toolchain="llvm-10"):
    pairs = []
    with LocalPool(1) as pool:
        for path in program_paths():
            [program] = load_programs([path], pool, toolchain=toolchain)
            result = solve({"name": "search", "budget": float(seconds)}, program, pool)
            line = f"{path.stem:22}{program.instructions:7}  -Oz {result.oz:7}"
            line += f"  search {result.cost:7} in {result.cpu_seconds:4.1f} s, R {result.reward:.4f}"
            if greedy_file(program).exists():
                cost, greedy_seconds = json.loads(greedy_file(program).read_text())
                pairs.append((result.reward, reward(program.instructions, result.oz, cost)))
                line += f"  greedy {cost:7} in {greedy_seconds:4.0f} s, R {pairs[-1][1]:.4f}"
            print(line, result.note if "dropped" in result.note else "", flush=True)
    if pairs:
        ours, theirs = map(geometric_mean, zip(*pairs, strict=True))
        print(f"On {len(pairs)} programs, R is {ours:.4f} against greedy search's {theirs:.4f}")


if __name__ == "__main__":
    {"greedy": run_greedy, "search": run_search}[sys.argv[1]](*sys.argv[2:])
