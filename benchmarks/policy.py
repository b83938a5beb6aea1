"""`passlab-cc --policy` against plain -Oz and against the best fixed set of options, with the pinned clang.

python benchmarks/policy.py STEP, where STEP is one of these. Without any PACKAGE, a step takes all the projects.

mine SECONDS                           mines the fixed sets on files-train, for that much CPU time
validate FILE...                       compares trained weights on files-validation
projects FOLDER TARGET PACKAGE...      held-out projects, for x86-64 or thumb. Targets: twice the fixed set's saving,
                                       5% on C++, and at most twice -Oz's compile time
test FOLDER PACKAGE...                 builds projects through the launcher, and runs their tests
differential SEEDS                     runs the built-in programs and Csmith's, for x86-64 and Thumb, as built by the
                                       shipped policy and with random decisions. Target: 0 differences from -O0
shrink FOLDER SECONDS on|off PACKAGE...   `shrink` with the policy or without. Target: 5 s with it equals 30 s without

Linked bytes come from `ld.lld-19`, which keeps one copy of each inline function. Thumb needs Debian's Arm headers,
and running it needs qemu-user, gcc-arm-none-eabi and picolibc-arm-none-eabi.
"""

import json
import random
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

import numpy as np

from differential import BUILT_IN, RUNTIME, behaviour, write_csmith_program
from images import TARGETS as BOARDS
from passlab import api
from passlab.agents.descent.agent import Descent
from passlab.builds.choices import combined
from passlab.builds.clang import ClangCompile
from passlab.builds.elf import read_image
from passlab.builds.footprint import footprint
from passlab.builds.plans import plan
from passlab.builds.policy.build import best_object, choose
from passlab.builds.policy.decisions import find_decisions
from passlab.builds.policy.network import read_policy
from passlab.builds.policy.starts import EAGER_INLINER, start_for
from passlab.builds.policy.survey import PolicyCompile
from passlab.compilers.clang.installation import CURRENT, path_of
from passlab.compilers.decisions.toolchain import compile_for
from passlab.compilers.toolchains import find_toolchain
from passlab.generators.whole_files import TRAIN, VALIDATION, thumb_flags
from passlab.system.clock import cpu_seconds
from projects import PROJECTS, Project, fetch
from shrink import LAUNCHER, build, shell, summarise

TRIPLES = {"x86-64": "x86_64-linux-gnu", "thumb": "thumbv7em-none-eabi"}
HELD_OUT = (*PROJECTS, Project("yaml-cpp", "src/*.cpp", "", "", "", ""))
FLAGS = ("-Oz", "-w", "-I.", "-Iinclude", "-DHAVE_UNISTD_H", "-ffunction-sections", "-fdata-sections")


class Row(NamedTuple):
    """One file's objects, by the name of the way that each was built."""

    package: str
    is_cxx: bool
    objects: dict[str, bytes]


def fixed_set(target):
    """All that mining chose. The policy starts from the same, and decides for each file on the inliner's threshold."""
    return (*start_for(TRIPLES[target]).choices, EAGER_INLINER)


def smaller(plain, other):
    return min(plain, other, key=lambda data: footprint(read_image(data)))


def linked_size(objects):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.o") for number in range(len(objects))]
        for path, data in zip(paths, objects, strict=True):
            path.write_bytes(data)
        lenient = "--unresolved-symbols=ignore-all", "--allow-multiple-definition", "--entry=0"
        subprocess.run(["ld.lld-19", *lenient, *paths, "-o", Path(folder, "image")], check=True)
        return read_image(Path(folder, "image").read_bytes()).size


def report(rows):
    """Objects' savings are geometric means over files, and linked savings over packages."""
    packages = defaultdict(list)
    for row in rows:
        packages[row.package].append(row)
    ways = list(rows[0].objects)
    linked = {
        package: {way: linked_size([row.objects[way] for row in files]) for way in ways}
        for package, files in packages.items()
    }
    groups = packages | {"C": [row for row in rows if not row.is_cxx], "C++": [row for row in rows if row.is_cxx]}
    print(f"{'':26}files  linked -Oz  " + "".join(f"{way[-24:] + ': objects, linked':44}" for way in ways[1:]))
    for name, files in (groups | {"all": rows}).items():
        images = [linked[package] for package in {row.package for row in files}]
        line = f"{name:26}{len(files):5}{sum(image['plain'] for image in images):12}  "
        for way in ways[1:] if files else ():
            shares = [read_image(row.objects[way]).size / read_image(row.objects["plain"]).size for row in files]
            linked_share = geometric_mean(image[way] / image["plain"] for image in images)
            line += f"{1 - geometric_mean(shares):8.2%}{1 - linked_share:8.2%}{'':28}"
        print(line.rstrip(), flush=True)


def surveys(dataset, members):
    """The member, the target, the compile and the survey of each file that has code."""
    for member in members:
        target = member.rpartition(".")[2]
        compile = compile_for((f"--target={TRIPLES[target]}",))
        survey = compile.survey(dataset.path(member).read_bytes())
        if survey.image.code_size:
            yield member, target, compile, survey


def mine_step(seconds):
    """Thompson sampling. A set's log size is the sum of its options' effects, each in common and for the target."""
    compiles = {target: compile_for((f"--target={triple}",)) for target, triple in TRIPLES.items()}
    menus = {target: each.usable(find_toolchain(CURRENT).menu(each)) for target, each in compiles.items()}
    names = sorted({choice for menu in menus.values() for choice in menu if not choice.startswith("pass:")})
    blocks = {"x86-64": (1, 1, 0), "thumb": (1, 0, 1)}
    effect_spread = 0.003
    noise = 0.015
    precision = np.eye(3 * len(names)) / effect_spread**2
    evidence = np.zeros(3 * len(names))
    rng = np.random.default_rng(0)

    def best_set(weights, target, least_gain=0.0):
        effects = dict(zip(names, np.array(blocks[target]) @ weights.reshape(3, -1), strict=True))
        helpful = [name for name in names if effects[name] < -least_gain and name in menus[target]]
        return combined(sorted(helpful, key=effects.get, reverse=True))

    members = [member for member in TRAIN.members() if 6_000 < TRAIN.path(member).stat().st_size < 130_000]
    for _, target, compile, survey in surveys(TRAIN, rng.choice(members, 100_000)):
        if cpu_seconds() > float(seconds):
            break
        covariance = np.linalg.inv(precision)
        draws = rng.multivariate_normal(covariance @ evidence, 1.7 * covariance, 8, method="cholesky")
        sets = [best_set(weights, target) for weights in draws]
        inputs = np.array([np.kron(blocks[target], np.isin(names, choices)) for choices in sets], float)
        sizes = np.log([footprint(read_image(compile.rebuild(survey, choices))) for choices in sets])
        # A file's builds are only compared with each other, and no odd one may decide.
        inputs -= inputs.mean(axis=0)
        precision += inputs.T @ inputs / noise**2
        evidence += inputs.T @ np.clip(sizes - np.median(sizes), -0.05, 0.05) / noise**2
    for target in TRIPLES:
        print(target, *best_set(np.linalg.solve(precision, evidence), target, least_gain=8.5e-4))


def validate_step(*paths):
    policies = {path: read_policy(path) for path in paths}
    rows = []
    for member, target, compile, survey in surveys(VALIDATION, VALIDATION.members()):
        frames = compile.usable(tuple(f"frame:{name}" for name in survey.image.functions))
        sets = {"fixed": fixed_set(target), "fixed and frames": fixed_set(target) + frames}
        sets |= {path: choose(each, compile, survey) for path, each in policies.items()}
        objects = {"plain": survey.object}
        for way, choices in sets.items():
            objects[way] = best_object(compile, survey, choices)[0].data
        rows.append(Row(f"{member.partition('/')[0]} {target}", ".c." not in member, objects))
    report(rows)


def held_out(packages):
    """The projects with these names, or all of them."""
    return [project for project in HELD_OUT if project.package in packages or not packages]


def commands_of(project, folder, target):
    """The folder and the compile command of each of the project's files."""
    root = fetch(project, folder)
    flags = [*FLAGS, *(thumb_flags() if target == "thumb" else [])]
    files = sorted(file for pattern in project.files.split() for file in root.glob(pattern))
    return [(root, [path_of(CURRENT), *flags, "-c", str(file.relative_to(root))]) for file in files]


def projects_step(folder, target, *packages):
    """The fixed set is helped as the policy is: a file keeps its plain object where that is smaller."""
    folder = Path(folder).absolute()
    output = folder / "output.o"

    def timed(command, root):
        began = cpu_seconds()
        subprocess.run([*command, "-o", output], cwd=root, check=True, capture_output=True)
        return cpu_seconds() - began, output.read_bytes()

    rivals = {"fixed": ClangCompile.flags(fixed_set(target))}
    if target == "x86-64":
        rivals["fixed and frames"] = [*rivals["fixed"], "-fno-omit-frame-pointer"]
    rows = []
    times = defaultdict(list)
    for project in held_out(packages):
        for root, command in commands_of(project, folder, target):
            try:
                plain_seconds, plain = timed(command, root)
            except subprocess.CalledProcessError:
                print(f"{project.package}: {command[-1]} does not compile for {target}")
                continue
            seconds, ours = timed([LAUNCHER, "--policy", *command], root)
            objects = {"plain": plain}
            for way, flags in rivals.items():
                objects[way] = smaller(plain, timed([*command, *flags], root)[1])
            is_cxx = not command[-1].endswith(".c")
            for group in (project.package, "C++" if is_cxx else "C", "all"):
                times[group].append((plain_seconds, seconds))
            if read_image(plain).code_size:
                rows.append(Row(project.package, is_cxx, objects | {"policy": ours}))
    report(rows)
    for group, pairs in times.items():
        plain_seconds, seconds = map(sum, zip(*pairs, strict=True))
        typical = median(ours / plain for plain, ours in pairs)
        ratios = f"{seconds / plain_seconds:.2f}x in all, {typical:.2f}x for the median file"
        print(f"{group}: {plain_seconds:.1f} -> {seconds:.1f} CPU s, {ratios}")


def test_step(folder, *packages):
    for project in (project for project in held_out(packages) if project.test):
        shell(project.test, build(project, Path(folder).absolute(), "policy", f"{LAUNCHER} --policy"))
        print(f"{project.package}: its tests pass", flush=True)


def write_thumb_runtime(folder):
    """A response file with all that a Thumb program must be linked with to run under qemu-user."""
    board = BOARDS["Cortex-M4"]
    options = [*board.flags.split(), "-isystem", board.headers, "-Os"]
    subprocess.run([board.gcc, *options, "-c", RUNTIME, "-o", folder / "runtime.o"], check=True)
    (folder / "runtime.rsp").write_text(f"runtime.o {board.libc} -Wl,--gc-sections")
    return "@runtime.rsp"


def programs_to_run(seeds, folder):
    """The name and the compiler's arguments of each built-in program, and then of Csmith's for each seed."""
    for source in BUILT_IN:
        yield source.stem, [str(source)]
    for seed in range(seeds):
        yield f"Csmith's seed {seed}", write_csmith_program(seed, folder)


def verdicts(name, command, target, folder, runtime):
    """How the program behaves when the launcher builds it, and with a random half of its decisions switched."""
    # Some of Csmith's programs have an endless loop, which an optimiser may delete. At -O0 they time out.
    unoptimised = plan([*command, "-O0"]).compiles[0].build(()).object
    expected = behaviour(target, unoptimised, folder, runtime, seconds=1)
    if expected[0]:
        yield "left out, as they do not end"
        return
    subprocess.run([LAUNCHER, "--policy", *command, "-o", folder / "policy.o"], check=True)
    compile = PolicyCompile.of(plan(command).compiles[0])
    survey = compile.survey()
    start = start_for(compile.target)
    rng = random.Random(name)
    switched = [decision.choice for decision in find_decisions(survey, start) if rng.random() < 0.5]
    objects = {
        "shipped policy": (folder / "policy.o").read_bytes(),
        "random decisions": compile.rebuild(survey, compile.usable(start.after(switched))),
    }
    for way, data in objects.items():
        if data == survey.object or survey.fault(read_image(data)):
            yield f"{way}: left at -Oz"
        elif behaviour(target, data, folder, runtime, seconds=10) == expected:
            yield f"{way}: same"
        else:
            print(f"{name}, {target}, {way}: DIFFERS", flush=True)
            yield f"{way}: DIFFERS"


def differential_step(seeds):
    board = BOARDS["Cortex-M4"]
    flags = {"x86-64": [], "thumb": [f"--target={board.triple}", *board.flags.split(), "-isystem", board.headers]}
    counts = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        runtime = write_thumb_runtime(folder)
        for name, arguments in programs_to_run(int(seeds), folder):
            for target in TRIPLES:
                command = [path_of(CURRENT), *flags[target], "-Oz", "-w", "-c", *arguments]
                counts.update(f"{target}, {verdict}" for verdict in verdicts(name, command, target, folder, runtime))
    for outcome, count in sorted(counts.items()):
        print(f"{count:5} {outcome}")
    sys.exit(any("DIFFERS" in outcome for outcome in counts))


class DescentWithoutPolicy(Descent):
    follows_policy = False


def shrink_step(folder, seconds, policy, *packages):
    folder = Path(folder).absolute()
    agent = "descent" if policy == "on" else f"{__file__}:{DescentWithoutPolicy.__name__}"
    everything = []
    for project in held_out(packages):
        commands = commands_of(project, folder, "x86-64")
        entries = [{"directory": str(root), "file": words[-1], "arguments": words} for root, words in commands]
        with tempfile.TemporaryDirectory() as scratch:
            database = Path(scratch, "compile_commands.json")
            database.write_text(json.dumps(entries))
            results = api.shrink(database, Path(scratch, "shrunk"), float(seconds), agent=agent)
        triples = [(result.baseline_bytes, result.bytes, result.cpu_seconds) for result in results]
        summarise(project.package, triples)
        everything += triples
    summarise("all", everything)


if __name__ == "__main__":
    globals()[f"{sys.argv[1]}_step"](*sys.argv[2:])
