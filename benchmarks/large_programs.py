"""Scores the search on ten whole programs, beside -Oz and greedy search run to its end.

    python benchmarks/large_programs.py greedy      # about half an hour of CPU, once: its answers are kept
    python benchmarks/large_programs.py search [SECONDS]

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
    proposals = AgentSpec.parse(agent).build(metered, 0).solve([program])
    return confirm(metered, [program], proposals, run=False)[0]


def greedy(program, pool):
    """Greedy search's instruction count and CPU seconds. It is deterministic, so they are kept."""
    kept = paths.cache() / "benchmarks" / f"greedy-{program.digest}.json"
    if not kept.exists():
        result = solve("greedy", program, pool)
        kept.write_text(json.dumps([result.cost, result.cpu_seconds]))
    return json.loads(kept.read_text())


def main(part, seconds=10):
    ours = []
    theirs = []
    with LocalPool(1) as pool:
        for path in program_paths():
            [program] = load_programs([path], pool)
            greedy_cost, greedy_seconds = greedy(program, pool)
            line = f"{path.stem:22}{program.instructions:7}  greedy {greedy_cost:7} in {greedy_seconds:5.0f} s"
            if part == "search":
                result = solve({"name": "search", "budget": float(seconds)}, program, pool)
                ours.append(reward(program.instructions, result.oz, result.cost))
                theirs.append(reward(program.instructions, result.oz, greedy_cost))
                line += f"  -Oz {result.oz:7}  search {result.cost:7} in {result.cpu_seconds:4.1f} s"
                line += f"  R {ours[-1]:.4f} against {theirs[-1]:.4f} {result.note}"
            print(line, flush=True)
    if ours:
        print(f"R {geometric_mean(ours):.4f} against greedy search's {geometric_mean(theirs):.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
