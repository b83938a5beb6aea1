"""Measures the llvm-22 toolchain against its targets.

python benchmarks/llvm22.py corpus     M at 2.5 s (target: 16% by the papers' baseline), and what stock opt reproduces
python benchmarks/llvm22.py rival      the gain over the true -Oz beside Nevergrad's (target: 1.5 times)
python benchmarks/llvm22.py steps      random steps with Autophase beside running opt for each (target: 20 times)
python benchmarks/llvm22.py runtime    run time against clang -O3, measured afresh and interleaved

The first three need the test corpus in PASSLAB_DATASETS. `--every N` takes every Nth program of it.
"""

import argparse
import math
import os
import random
import subprocess
import tempfile
import time
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import fmean, geometric_mean

import gymnasium
import numpy as np
import psutil
from scipy import stats

from passlab.agents.search.agent import Search, SearchConfig
from passlab.compilers.jobs import Job, Setup
from passlab.compilers.llvm22 import pipelines
from passlab.compilers.llvm22.installation import tool
from passlab.compilers.llvm22.pipelines import ACTIONS
from passlab.compilers.loading import load_programs
from passlab.compilers.modules import PassError
from passlab.compilers.toolchains import find_toolchain
from passlab.measure.replay import Proposal, confirm
from passlab.measure.scores import by_suite, savings_over_others, score
from passlab.programs.catalogue import datasets
from passlab.programs.sources import find_sources
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Limits, Sandbox
from passlab.system.clock import cpu_seconds

TOOLCHAIN = "llvm-22"
LIMITS = Limits(toolchains=(TOOLCHAIN,))
SUITES = ("blas-v0", "cbench-v1", "chstone-v0", "mibench-v1", "npb-v0", "opencv-v0", "tensorflow-v0")
ENVIRONMENT = "passlab.envs:passlab/PhaseOrdering-v0"
WHOLE_PIPELINES = ("default<", "scc-oz-module-inliner", "function-simplification")
RIVAL_LENGTH = 24
STEPS = 100
STEP_PROGRAMS = 12
WORK_SECONDS = 0.06
PAIRS = 30
REPEATER = """#define main once
#include "{source}"
#undef main
int main(void) {{
    int status = 0;
    for (volatile int i = 0; i < {times}; i++)
        status |= once();
    return status;
}}
"""


def corpus_sources(every):
    return [source for suite in SUITES for source in find_sources([suite], toolchain=TOOLCHAIN)[::every]]


def load_corpus(pool, every):
    return load_programs([source.name for source in corpus_sources(every)], pool, toolchain=TOOLCHAIN)


def search(pool, programs, seconds):
    return Search(SearchConfig(budget=seconds), pool, seed=0).solve(programs)


def summarise(title, results):
    papers = "".join(f", {saving:+.2%} against {name}" for name, saving in savings_over_others(results).items())
    ran = sum(result.checked == "ran" for result in results)
    dropped = sum("dropped" in result.note for result in results)
    scores = score(results)
    print(
        f"{title}: M {scores['M']:+.2%} against -Oz{papers}; {len(results)} programs, {ran} run, {dropped} mended, "
        f"{scores['failed']} failed, {fmean(result.cpu_seconds for result in results):.2f} CPU s each",
        flush=True,
    )
    return scores["M"]


def reproduce(passes, path, graph):
    """Whether opt gives the answer's very text from the first module, and its count from the program's own file."""
    from passlab.compilers.llvm22.module import Llvm22Module

    ours = graph.replay(ACTIONS.numbers_of(passes))
    command = [tool("opt"), "-S", f"-passes={pipelines.join(passes)}"]
    from_start = subprocess.run(command, input=graph.artifact(graph.start), capture_output=True, check=True).stdout
    from_file = subprocess.run([*command, path], capture_output=True, check=False)
    same_text = from_start.decode().partition("target datalayout")[2] == ours.text().partition("target datalayout")[2]
    if from_file.returncode:  # LLVM 22 cannot parse all of LLVM 10's text.
        return same_text, None
    return same_text, Llvm22Module(from_file.stdout).instructions == ours.instructions


def corpus(pool, options):
    from llvm22 import reproduce  # under a name that sandboxes can import

    sources = corpus_sources(options.every)
    programs = load_corpus(pool, options.every)
    metered = MeteredPool(pool)
    results = confirm(metered, programs, search(metered, programs, options.budget or 2.5), run=True)
    for result in results:
        print(result.program, result.oz, *result.other_baselines.values(), result.cost, result.note, *result.passes)
    for suite, members in by_suite(results).items():
        summarise(suite, members)
    summarise("== all", results)
    jobs = [
        Job(partial(reproduce, result.passes, source.path), program)
        for result, source, program in zip(results, sources, programs, strict=True)
    ]
    texts, counts = zip(*(outcome.unwrap() for outcome in pool.run(jobs)), strict=True)
    print(f"== opt gives the same text for {sum(texts)} of {len(texts)} answers")
    print(
        f"== and the same count for {counts.count(True)} of the {len(counts) - counts.count(None)} files it can parse"
    )
    for program, same_text, same_count in zip(programs, texts, counts, strict=True):
        if not same_text or same_count is False:
            print(f"{program.name}: same text {same_text}, same count {same_count}")


def nevergrad_search(optimiser_name, seconds, graph):
    """It gets passlab's graph, with its cache and its best prefixes, and it starts from `default<Oz>`."""
    import nevergrad

    warnings.simplefilter("ignore")
    nothing = len(ACTIONS)
    start = np.full(RIVAL_LENGTH, nothing)
    start[RIVAL_LENGTH // 4] = ACTIONS.number("default<Oz>")
    space = nevergrad.p.Array(init=start, lower=0, upper=nothing).set_integer_casting()
    space.set_mutation(sigma=nothing / 2)
    space.random_state.seed(0)
    optimiser = nevergrad.optimizers.registry[optimiser_name](space, budget=int(100 * seconds))
    optimiser.suggest(start)
    end = cpu_seconds() + seconds  # Importing Nevergrad is free.
    best = math.inf, ()
    while cpu_seconds() < end:
        candidate = optimiser.ask()
        state = graph.best_prefix([int(action) for action in candidate.value if action != nothing])
        cost = 1e9
        with suppress(PassError):
            cost = graph.cost(state)
        optimiser.tell(candidate, cost)
        best = min(best, (cost, state.sequence))
    return best[1]


def rival(pool, options):
    from llvm22 import nevergrad_search  # under a name that sandboxes can import

    programs = load_corpus(pool, options.every)
    seconds = options.budget or 2.5
    for reward in options.rewards:
        ours = MeteredPool(pool, Setup(reward=reward))
        our_results = confirm(ours, programs, search(ours, programs, seconds), run=True)
        # Neither side can measure a program for which LLVM generates no code.
        measurable = [result.checked != "failed" for result in our_results]
        kept = [program for program, keep in zip(programs, measurable, strict=True) if keep]
        our_gain = summarise(f"{reward}, passlab", [result for result in our_results if result.checked != "failed"])
        with LocalPool(options.sandboxes, LIMITS) as fresh:
            theirs = MeteredPool(fresh, Setup(reward=reward))
            outcomes = theirs.run([Job(partial(nevergrad_search, options.optimiser, seconds), p) for p in kept])
            their_results = confirm(theirs, kept, [Proposal.of(outcome) for outcome in outcomes], run=True)
        savings = {result.program: result.saving for result in our_results}
        for result in their_results:
            print(f"{result.program}: {savings[result.program]:+.1%} against {result.saving:+.1%} for", *result.passes)
        their_gain = summarise(f"{reward}, Nevergrad's {options.optimiser}", their_results)
        ratio = f"{our_gain / their_gain:.2f} times Nevergrad's" if their_gain > 0 else "Nevergrad has none"
        print(f"== {reward}: a gain of {our_gain:+.2%}; {ratio}", flush=True)


def cpu_of_process_tree():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    clocks = [time.clock_gettime(~process.pid << 3 | 2) for process in processes]  # Linux's CPU clock of a process
    return sum(clocks) + sum(os.times()[2:4])


def compare_steps(title, names, programs):
    """Both sides take the same random actions. opt is not asked for any features."""
    rng = random.Random(0)
    ratios = []
    with Sandbox(LIMITS) as sandbox:
        for program in programs:
            actions = rng.choices(range(len(names)), k=STEPS)
            env = gymnasium.make(ENVIRONMENT, programs=[program], toolchain=TOOLCHAIN, actions=names, pool=sandbox)
            env.reset()
            began = cpu_of_process_tree()
            for action in actions:
                env.step(action)
            ours = cpu_of_process_tree() - began
            bitcode = program.ir
            began = cpu_of_process_tree()
            for action in actions:
                command = [tool("opt"), f"-passes={pipelines.pipeline_of(names[action])}"]
                bitcode = subprocess.run(command, input=bitcode, capture_output=True, check=True).stdout
            theirs = cpu_of_process_tree() - began
            ratios.append(theirs / ours)
            times = f"{1e3 * ours / STEPS:.2f} CPU ms a step, and {1e3 * theirs / STEPS:.1f} with opt"
            print(f"{program.name}, {program.instructions} instructions: {times}", flush=True)
    print(f"== {title}: {geometric_mean(ratios):.1f} times as fast ({min(ratios):.1f} to {max(ratios):.1f})")


def steps(pool, options):
    programs = sorted(load_corpus(pool, options.every), key=lambda program: program.instructions)
    programs = programs[:: math.ceil(len(programs) / STEP_PROGRAMS)]
    safe = [name for name in ACTIONS.names if name not in ACTIONS.unsafe]
    compare_steps("single passes", [name for name in safe if not name.startswith(WHOLE_PIPELINES)], programs)
    compare_steps("with the standard pipelines as actions too", safe, programs)


def run_once(executable):
    """Its CPU seconds, and its status and output."""
    with subprocess.Popen([executable], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    return usage.ru_utime + usage.ru_stime, (status, output)


def compile_at_o3(source):
    subprocess.run([tool("clang"), "-O3", "-w", source, "-lm", "-o", source.with_suffix("")], check=True)
    return source.with_suffix("")


def repeated(name, folder):
    """A source that runs a built-in program until it has worked long enough, or None if that changes its output."""
    source = folder / f"{name}.c"
    times = 1
    first_output = None
    while True:
        source.write_text(REPEATER.format(source=datasets()["builtin-train"].path(name), times=times))
        seconds, (status, output) = run_once(compile_at_o3(source))
        first_output = first_output or output
        if status or output != first_output * times:
            return None
        if seconds >= WORK_SECONDS:
            return source
        times = math.ceil(times * min(1.2 * WORK_SECONDS / seconds, 50))


def built_object(passes, graph):
    return find_toolchain(TOOLCHAIN).object_code(graph.replay(ACTIONS.numbers_of(passes)).bitcode(), graph.program)


def interval(log_speedups):
    """The geometric mean speed-up, and its 95% interval."""
    low, high = stats.ttest_1samp(log_speedups, 0).confidence_interval()
    return f"{math.expm1(fmean(log_speedups)):+.1%} [{math.expm1(low):+.1%}, {math.expm1(high):+.1%}]"


def runtime(pool, options):
    from llvm22 import built_object  # under a name that sandboxes can import

    metered = MeteredPool(pool, Setup(reward="runtime"))
    means = []
    with tempfile.TemporaryDirectory() as folder:
        for name in datasets()["builtin-train"].members():
            if len(means) == 10 or not (source := repeated(name, Path(folder))):
                continue
            [program] = load_programs([source], pool, toolchain=TOOLCHAIN)
            [proposal] = search(metered, [program], options.budget or 60)
            passes = ACTIONS.names_of(proposal.sequence)
            [built] = metered.run([Job(partial(built_object, passes), program)])
            source.with_suffix(".o").write_bytes(built.unwrap())
            executables = [source.with_suffix(""), source.with_suffix(".ours")]
            subprocess.run([tool("clang"), source.with_suffix(".o"), "-lm", "-o", executables[1]], check=True)
            log_speedups = []
            for pair in range(PAIRS):
                runs = {path: run_once(path) for path in (executables if pair % 2 else executables[::-1])}
                (o3_seconds, expected), (our_seconds, behaviour) = (runs[path] for path in executables)
                assert behaviour == expected, name
                log_speedups.append(math.log(o3_seconds / our_seconds))
            means.append(fmean(log_speedups))
            print(f"{name}: {1e3 * o3_seconds:.0f} ms at -O3; faster by {interval(log_speedups)}", *passes, flush=True)
    print(f"== {len(means)} programs: faster than -O3 by {interval(means)}")


def main():
    benchmarks = {benchmark.__name__: benchmark for benchmark in (corpus, rival, steps, runtime)}
    parser = argparse.ArgumentParser()
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--budget", type=float, help="CPU seconds for each program")
    parser.add_argument("--sandboxes", type=int, default=1)
    parser.add_argument("--rewards", nargs="+", default=["instructions", "size"])
    parser.add_argument("--optimiser", default="PortfolioDiscreteOnePlusOne")
    options = parser.parse_args()
    with LocalPool(options.sandboxes, LIMITS) as pool:
        benchmarks[options.benchmark](pool, options)


if __name__ == "__main__":
    main()
