"""Programs to measure on, from small to very large."""

import contextlib
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from passlab.compilers.llvm10 import installation
from passlab.compilers.llvm10.reader import compile_source
from passlab.compilers.loading import load_programs
from passlab.generators.training_set.downloads import fetch
from passlab.generators.training_set.packages import pinned_packages
from passlab.system.installation import Installation


def _link(paths, output):
    """Where two modules define a symbol, the later one's definition is kept."""
    overrides = [f"--override={path}" for path in paths[1:]]
    subprocess.run([installation.tool("llvm-link"), paths[0], *overrides, "-o", output], check=True)


def _build_package(name, folder):
    [package] = [package for package in pinned_packages() if package.name == name]
    with tempfile.TemporaryDirectory() as sources, contextlib.chdir(fetch(package, Path(sources))):
        modules = []
        for number, path in enumerate(package.sources(Path.cwd())):
            modules.append(Path(f"{number}.bc"))
            modules[-1].write_bytes(compile_source(path, package.flags))
        _link(modules, folder / f"{name}.bc")


def whole_package(name):
    """The path of one unoptimised module that holds a whole package of the training set, as cBench's programs do."""
    return Installation(f"benchmarks/package-{name}", name, partial(_build_package, name)).ensure() / f"{name}.bc"


def whole_packages(title, names):
    """The same for several packages, linked together."""

    def build(folder):
        _link([whole_package(name) for name in names], folder / f"{title}.bc")

    return Installation(f"benchmarks/packages-{title}", title, build).ensure() / f"{title}.bc"


def linked(pool, instructions):
    """One module of about this size, linked from whole files of the training set."""
    from passlab.programs.catalogue import datasets

    dataset = datasets()["sources-train"]
    names = [name for name in dataset.members() if ".file." in name]
    names.sort(key=lambda name: not name.startswith("lupa/"))
    paths, total = [], 0
    for name in names:
        if total < instructions:
            paths.append(dataset.path(name))
            total += load_programs(paths[-1:], pool)[0].instructions
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, f"linked-{instructions}.bc")
        _link(paths, output)
        return load_programs([output], pool)[0]


def spread(pool):
    """Real programs whose sizes rise by about threefold each."""
    small = ["sources-validation:60", "builtin-test"]
    programs = load_programs(small, pool)
    nearest = [min(programs, key=lambda p, size=size: abs(p.instructions - size)) for size in (200, 650, 2000)]
    return [*nearest, *(linked(pool, size) for size in (6000, 20_000, 62_000))]
