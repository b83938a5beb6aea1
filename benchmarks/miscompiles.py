"""Lets agents loose on programs that can run, with the run hidden from them, and counts the wrong answers.

    python benchmarks/miscompiles.py [--toolchain llvm-10] [--programs 300] [--budget 0.5] [--first-seed 0] [AGENT]...

The programs are the built-in ones, CHStone if PASSLAB_DATASETS has it, Csmith's, and generated numeric code. An agent
never runs a program. Its answer is then replayed as it is, with no pass dropped, and run beside the original.
`fuzz` stands for whole random sequences of all the safe passes, which reach further than any agent goes.
"""

import argparse
import random
import sys
import tempfile
from functools import partial
from pathlib import Path

import numeric_programs
from passlab.compilers.jobs import Job, Setup
from passlab.compilers.loading import load_programs
from passlab.compilers.setups import SetupConfig
from passlab.compilers.toolchains import find_toolchain
from passlab.experiments.policies import find_policy
from passlab.measure.behaviour import run_original
from passlab.measure.replay import Proposal, replay, replay_safely
from passlab.programs.catalogue import datasets
from passlab.programs.invocations import InvocationConfig, with_invocations
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Limits

CSMITH_SHARE = 0.25
LARGEST_CSMITH = 6000  # instructions
FUZZ_LENGTH = 60
RUN = {"*": InvocationConfig(seconds=2)}


def runnable(pool, specs, toolchain):
    programs = with_invocations(load_programs(specs, pool, toolchain=toolchain), RUN)
    outcomes = pool.run([Job(partial(run_original, program)) for program in programs])
    return [p for p, outcome in zip(programs, outcomes, strict=True) if not isinstance(outcome.value, str | None)]


def gather(pool, count, first_seed, folder, toolchain):
    suites = ["builtin-train", "builtin-test", *(["chstone-v0"] if datasets()["chstone-v0"].installed else [])]
    programs = runnable(pool, suites, toolchain)
    csmith = []
    seed = first_seed
    while len(csmith) < CSMITH_SHARE * count:
        generated = load_programs([f"csmith-v0/{seed}"], pool, toolchain=toolchain)
        if generated[0].instructions <= LARGEST_CSMITH:
            csmith += runnable(pool, [f"csmith-v0/{seed}"], toolchain)
        seed += 1
    numeric_programs.write(folder, range(first_seed, first_seed + max(count - len(programs) - len(csmith), 1)))
    return programs + csmith + runnable(pool, [folder], toolchain)


def fuzz(seed, graph):
    rng = random.Random(f"{seed} {graph.program.digest}")
    table = graph.actions
    safe = tuple(name for name in table.names if name not in table.unsafe)
    passes = rng.choices(table.numbers_of(safe + 3 * table.useful), k=FUZZ_LENGTH)
    return [graph.start, *graph.trail(passes)][-1].sequence


def answers(name, programs, pool, options):
    if name == "fuzz":
        from miscompiles import fuzz  # under a name that sandboxes can import

        return list(map(Proposal.of, pool.run([Job(partial(fuzz, options.first_seed), p) for p in programs])))
    policy = find_policy(name, SetupConfig(toolchain=options.toolchain))
    if policy.takes_budget:
        policy = policy.with_options({"budget": options.budget + max(p.load_seconds for p in programs[:32])})
    return policy.build(pool, options.first_seed).solve(programs)


def count_wrong(name, programs, pool, options):
    proposals = answers(name, programs, pool, options)
    jobs = [Job(partial(replay, found.sequence, True), p) for p, found in zip(programs, proposals, strict=True)]
    wrong = 0
    for program, proposal, outcome in zip(programs, proposals, pool.run(jobs), strict=True):
        if outcome.error:
            wrong += 1
            [mended] = pool.run([Job(partial(replay_safely, proposal.sequence, True), program)])
            print(f"{name}: {program.name}: {mended.value.note if mended.value else outcome.error}")
            print("   ", *find_toolchain(options.toolchain).actions.names_of(proposal.sequence), flush=True)
    unanswered = sum(bool(proposal.error) for proposal in proposals)
    print(f"== {name}: {wrong} wrong answers on {len(programs)} programs, {unanswered} unanswered", flush=True)
    return wrong


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("agents", nargs="*", default=["search", "lm-ma-es", "ppo", "o4"])
    parser.add_argument("--toolchain", default="llvm-10")
    parser.add_argument("--programs", type=int, default=300)
    parser.add_argument("--budget", type=float, default=0.5, help="CPU seconds for a search, beside compiling")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--unguarded", action="store_true", help="take every step, as CompilerGym does: the control")
    options = parser.parse_args()
    with (
        LocalPool(limits=Limits(deadline=20, toolchains=(options.toolchain,))) as pool,
        tempfile.TemporaryDirectory() as folder,
    ):
        programs = gather(pool, options.programs, options.first_seed, Path(folder), options.toolchain)
        setup = Setup(exact=options.unguarded)
        wrong = [count_wrong(name, programs, MeteredPool(pool, setup), options) for name in options.agents]
    sys.exit(any(wrong))


if __name__ == "__main__":
    main()
