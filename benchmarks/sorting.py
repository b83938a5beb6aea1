"""Searches for sorting networks over three seeds, beside the fewest comparators that are known to be enough.

python benchmarks/sorting.py [CPU_SECONDS] [INPUTS ...]

A search is stopped at the known size, or after so many CPU seconds, of which two cores have 600 in five minutes.
"""

import sys

from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Limits, Sandbox
from passlab.synthesis.networks.search import search

BEST_KNOWN = {7: 16, 8: 19, 9: 25, 10: 29, 11: 35, 12: 39, 13: 45, 14: 51, 15: 56, 16: 60}


def run(inputs, seed, sandbox, seconds):
    """The fewest comparators that were found, and the CPU seconds until then."""
    pool = MeteredPool(sandbox)
    best = None
    for network, _ in search(inputs, False, pool, float("inf"), seed):
        if network != best:
            best = network
            found_after = pool.cpu_seconds
        if len(best.swaps) <= BEST_KNOWN[inputs] or pool.cpu_seconds >= seconds:
            break
    assert best.is_correct()
    return f"{len(best.swaps)} after {found_after:.1f} s"


def main(seconds=600, *sizes):
    with Sandbox(Limits(deadline=3600, toolchains=())) as sandbox:
        next(search(2, False, sandbox, 0, 0))  # The kernel is loaded before any clock starts.
        for inputs in sizes or BEST_KNOWN:
            results = ", ".join(run(inputs, seed, sandbox, seconds) for seed in range(3))
            print(f"{inputs} inputs, best known {BEST_KNOWN[inputs]}: {results}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
