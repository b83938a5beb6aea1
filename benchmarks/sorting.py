"""Runs `synthesize` for each number of inputs over five seeds, beside the proven optima.

python benchmarks/sorting.py [SECONDS]
"""

import sys
from statistics import median

from passlab.apps.synthesize.sorting import synthesize
from passlab.cluster.local import ray_session

OPTIMA = {3: 3, 4: 5, 5: 9, 6: 12, 7: 16, 8: 19}


def main(budget):
    with ray_session():
        for inputs, optimum in OPTIMA.items():
            sorters = [synthesize(inputs, seed, budget) for seed in range(5)]
            sizes, slowest = [len(sorter.network) for sorter in sorters], max(sorter.seconds for sorter in sorters)
            times = {name: median(s.picoseconds[name] for s in sorters) / 1000 for name in sorters[0].picoseconds}
            latencies = ", ".join(f"{name} {nanoseconds:.1f} ns" for name, nanoseconds in times.items())
            print(f"N={inputs}: {sizes} against {optimum}, in at most {slowest:.0f} s; {latencies}", flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 240)
