"""Synthesises each function of a C file, beside its known length, clang -O3 and cvc5's SyGuS solver.

python benchmarks/synthesis.py [FILE.c] [--seconds 60] [--seeds 3] [--cvc5] [--only NAME ...]

Times are CPU seconds on one core, from the parsed definition to the first proved function of the known length.
"""

import argparse
import re
import resource
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

from passlab.compilers.jobs import Job
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Limits, Sandbox
from passlab.synthesis.definitions.reader import read_definition
from passlab.synthesis.native import run_and_time
from passlab.synthesis.search.rounds import search
from passlab.synthesis.search.vocabulary import OPERATION_CHANCES
from sygus import sygus_problem

LIMITS = Limits(deadline=3600, toolchains=())


def known_lengths(path):
    return {name: int(length) for length, name in re.findall(r"known: (\d+) \*/\n\w+ (\w+)", path.read_text())}


def run_passlab(definition, known, sandbox, seconds, seed, chances=OPERATION_CHANCES):
    """The findings, and the CPU seconds that they took."""
    pool = MeteredPool(sandbox)
    for findings in search(definition, pool, LIMITS.deadline, seed, chances=chances):
        if pool.cpu_seconds >= seconds or (findings.proved and len(findings.best.instructions) <= known):
            break
    return findings, pool.cpu_seconds


def run_cvc5(definition, seconds):
    """The length of cvc5's answer and the CPU seconds that it took, or None twice if it gave none."""
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("sygus.py")],
        input=sygus_problem(definition.specification),
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds)),
    )
    if done.returncode > 0:
        raise RuntimeError(done.stderr)
    if not done.stdout:
        return None, None
    length, spent = done.stdout.split()
    return int(length), float(spent)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("file", nargs="?", type=Path, default=Path(__file__).with_name("bit_tricks.c"))
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cvc5", action="store_true")
    parser.add_argument("--only", nargs="+")
    options = parser.parse_args()
    functions = {n: k for n, k in known_lengths(options.file).items() if not options.only or n in options.only}
    solved = [0] * options.seeds
    solved_by_cvc5 = 0
    ratios = []
    with Sandbox(LIMITS) as sandbox:
        for index, (name, known) in enumerate(functions.items()):
            definition = read_definition(options.file, name)
            if not index:  # The kernels are loaded before any clock starts.
                run_passlab(definition, known, sandbox, 0, 0)
            runs = [run_passlab(definition, known, sandbox, options.seconds, seed) for seed in range(options.seeds)]
            lengths = [len(findings.best.instructions) for findings, _ in runs]
            times = [seconds for _, seconds in runs]
            for seed, length in enumerate(lengths):
                solved[seed] += length <= known
            first = runs[0][0]
            job = Job(partial(run_and_time, definition, [first.best], first.cases.inputs, 0))
            timing = sandbox.run([job])[0].unwrap()
            line = (
                f"{name}: known {known}, found {lengths} in {', '.join(f'{time:.2f}' for time in times)} s "
                f"from {first.proved[-1].origin}, {timing.functions[0] / 1000:.1f} ns; "
                f"clang -O3 {definition.baseline.instructions}, {timing.baseline / 1000:.1f} ns"
            )
            if options.cvc5:
                length, seconds = run_cvc5(definition, options.seconds)
                line += f"; cvc5 {length} in {seconds:.2f} s" if length is not None else "; cvc5 none"
                if length is not None and length <= known:
                    solved_by_cvc5 += 1
                    ratios += [seconds / median(times)] if max(lengths) <= known else []
            print(line, flush=True)
    print(f"As short as the known form, of {len(functions)}: {solved} by seed")
    if ratios:
        print(
            f"cvc5: {solved_by_cvc5}, and {geometric_mean(ratios):.1f}x the time on the {len(ratios)} that both solve"
        )


if __name__ == "__main__":
    main()
