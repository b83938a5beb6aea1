"""`passlab shrink` on real projects, in a scratch FOLDER. The steps go in this order.

python benchmarks/shrink.py FOLDER prepare          builds each project with -Oz
python benchmarks/shrink.py FOLDER shrink SECONDS   targets: 3% at 5 s, and 5% at 30 s
python benchmarks/shrink.py FOLDER rival SECONDS    Nevergrad, with the same choices, builder and CPU time
python benchmarks/shrink.py FOLDER build SECONDS    builds through the launcher, tests, and times the result
python benchmarks/shrink.py FOLDER launcher         target: under 50 ms for a file without a recipe, or for a ccache hit
python benchmarks/shrink.py FOLDER large [FILES]    times shrink --link and the launcher on an image of many files
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import warnings
from pathlib import Path
from statistics import geometric_mean, median

from passlab.api import shrink
from passlab.apps.shrink.database import read_units
from passlab.apps.shrink.objects import build_each, inspect, prepare
from passlab.builds.choices import combined
from passlab.builds.elf import read_image
from passlab.compilers.clang.builder import ClangBuilder
from passlab.compilers.clang.installation import CURRENT, path_of
from passlab.compilers.modules import PassError
from passlab.compilers.options.toolchain import option_toolchain
from passlab.system.clock import cpu_seconds
from projects import PROJECTS, fetch, recorder, write_database

LAUNCHER = Path(sys.executable).with_name("passlab-cc")


def shell(command, folder, prefix=""):
    compilers = {"CC": f"{prefix} {path_of(CURRENT)}".strip(), "CXX": f"{prefix} {path_of(CURRENT)}++".strip()}
    environment = os.environ | compilers | {"CFLAGS": "-Oz", "CXXFLAGS": "-Oz"}
    done = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, check=False)
    assert not done.returncode, (done.stdout + done.stderr).decode(errors="replace")[-3000:]


def build(project, folder, name, prefix):
    root = folder / name / project.package
    shutil.rmtree(root, ignore_errors=True)
    shell(project.build, shutil.copytree(fetch(project, folder), root, symlinks=True), prefix)
    return root


def prepare_step(folder):
    for project in PROJECTS:
        (folder / "commands").write_text("")
        root = build(project, folder, "oz", recorder(folder))
        write_database(project, root, folder / "commands", folder / f"{project.package}.json")


def summarise(title, pairs):
    """Of (baseline, bytes, CPU seconds) for each file."""
    saving = 1 - geometric_mean(after / before for before, after, _ in pairs)
    before, after, seconds = map(sum, zip(*pairs, strict=True))
    spent = f"{seconds / len(pairs):.1f} CPU s a file"
    print(f"{title}: {len(pairs)} files, {before} -> {after} bytes, geometric mean {saving:.2%}, {spent}", flush=True)


def shrink_step(folder, seconds):
    everything = []
    for project in PROJECTS:
        output = folder / f"shrunk-{seconds}" / project.package
        shutil.rmtree(output, ignore_errors=True)  # A recipe that is there would be the start.
        results = shrink(folder / f"{project.package}.json", output, float(seconds))
        (output / "results.json").write_text(json.dumps([vars(result) for result in results], indent=1))
        pairs = [(result.baseline_bytes, result.bytes, result.cpu_seconds) for result in results]
        summarise(project.package, pairs)
        everything += pairs
    summarise("all", everything)


def _nevergrad(unit, seconds):
    import nevergrad

    began = cpu_seconds()
    own = inspect(unit)
    sized, built, _, text = prepare(own, wants_baseline=True, wants_text=True)
    baseline = read_image(built.object)
    if not text:
        return baseline.size, baseline.size, cpu_seconds() - began
    builder = ClangBuilder(text, sized.compile, option_toolchain(CURRENT).menu(sized.compile))
    choices = builder.menu
    space = nevergrad.p.Array(init=[0] * len(choices), lower=0, upper=1).set_integer_casting()
    space.random_state.seed(0)
    # The one of its optimisers for bit strings that is meant for small budgets, and it starts from -Oz.
    optimiser = nevergrad.optimizers.registry[os.environ.get("OPTIMISER", "PortfolioDiscreteOnePlusOne")](
        space, budget=int(12 * seconds)
    )
    best = baseline.size, ()
    while cpu_seconds() - began < seconds:
        candidate = optimiser.ask()
        chosen = combined(choice for choice, bit in zip(choices, candidate.value, strict=True) if bit)
        try:
            size = builder.cost(chosen)
        except PassError:
            size = 2 * baseline.size
        optimiser.tell(candidate, size)
        best = min(best, (size, chosen))
    [built] = build_each(sized, [best[1]], own.built.object)
    size = baseline.size if isinstance(built, str) else min(read_image(built.object).size, baseline.size)
    return baseline.size, size, cpu_seconds() - began


def rival_step(folder, seconds):
    """Each file gets the CPU time that `shrink` spent on it."""
    warnings.simplefilter("ignore")
    everything = []
    for project in PROJECTS:
        ours = json.loads((folder / f"shrunk-{seconds}" / project.package / "results.json").read_text())
        units = read_units([folder / f"{project.package}.json"], (), None)
        pairs = [_nevergrad(unit, result["cpu_seconds"]) for unit, result in zip(units, ours, strict=True)]
        summarise(project.package, pairs)
        everything += pairs
    summarise("all", everything)


def _run_time(project, root):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    shell(f"({project.workload}) > /dev/null", root)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def build_step(folder, seconds):
    for project in PROJECTS:
        recipe = folder / f"shrunk-{seconds}" / project.package / "recipe.json"
        roots = folder / "oz" / project.package, build(project, folder, "ours", f"{LAUNCHER} {recipe}")
        shell(project.test, roots[1])
        sizes = [sum(read_image((root / b).read_bytes()).size for b in project.binaries.split()) for root in roots]
        times = [
            min(each) for each in zip(*([_run_time(project, root) for root in roots] for _ in range(5)), strict=True)
        ]
        change = f"{sizes[0]} -> {sizes[1]} bytes, {times[0]:.3f} -> {times[1]:.3f} CPU s"
        print(f"{project.package}: its tests pass; {project.binaries}: {change}", flush=True)


def launcher_step(folder):
    entry = {"clang": "0", "target": "x86_64-unknown-linux-gnu", "flags": "0", "choices": "codegen:disable-lsr " * 12}
    (recipe := folder / "large.json").write_text(
        json.dumps({"format": 1, "common": [], "files": [entry | {"file": f"src/{n}.c"} for n in range(2000)]})
    )

    def timed(*front):
        began = cpu_seconds()
        subprocess.run([*front, "true", "-O2", "-c", "other.c"], check=True)
        return cpu_seconds() - began

    added = median(timed(LAUNCHER, recipe) - timed() for _ in range(40))
    print(f"with a recipe of 2,000 files it adds {1e3 * added:.1f} ms of CPU time")

    entry = json.loads((folder / "zlib.json").read_text())[0]
    recipe = next(folder.glob("shrunk-[0-9]*/zlib/recipe.json"))

    def cached(*front):
        """The CPU time of a compile through ccache."""
        before = cpu_seconds()
        environment = os.environ | {"CCACHE_DIR": str(folder / "ccache")}
        command = [*front, "ccache", *entry["arguments"], "-o", folder / "cached.o"]
        subprocess.run(command, cwd=entry["directory"], env=environment, check=True, capture_output=True)
        return cpu_seconds() - before

    alone = median(cached() for _ in range(11))
    launched = median(cached(LAUNCHER, recipe) for _ in range(11))
    print(f"a ccache hit takes {1e3 * launched:.0f} ms of CPU time through it, and {1e3 * alone:.0f} ms without it")


def large_step(folder, files="200"):
    """What `shrink --link` and the launcher cost beside the search, on an image of many small files."""
    root = folder / "large"
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    names = [f"f{number}" for number in range(int(files))]
    for number, name in enumerate(names):
        loop = f"int s = 0; for (int i = 0; i < n; i++) s += p[i] * {number} > 9 ? p[i] : 1; return s;"
        (root / f"{name}.c").write_text(f"int {name}(int *p, int n) {{ {loop} }}")
    entries = [{"directory": str(root), "file": f"{name}.c", "command": f"gcc -Os -fPIC -c {name}.c"} for name in names]
    (root / "compile_commands.json").write_text(json.dumps(entries))
    link = "gcc -shared *.o -o large.so"

    def timed(command):
        began = cpu_seconds()
        shell(command, root)
        return cpu_seconds() - began

    build_all = timed(f"for file in *.c; do gcc -Os -fPIC -c $file; done; {link}")
    searching = timed(f"passlab shrink . --link '{link}' --budget 0.01 -o out")
    print(
        f"{files} files build in {build_all:.1f} CPU s, and shrink --link with the least budget takes {searching:.1f}"
    )
    for command in ("gcc -Os -fPIC -c f7.c", link):
        launched = median(timed(f"{LAUNCHER} out/recipe.json {command}") for _ in range(5))
        alone = median(timed(command) for _ in range(5))
        print(f"{command}: {1e3 * launched:.0f} ms through the launcher, and {1e3 * alone:.0f} ms without it")


if __name__ == "__main__":
    scratch = Path(sys.argv[1]).absolute()
    scratch.mkdir(exist_ok=True)
    globals()[f"{sys.argv[2]}_step"](scratch, *sys.argv[3:])
