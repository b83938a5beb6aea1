"""Programs to measure on, from small to very large."""

import subprocess
import tempfile
from pathlib import Path

from passlab.compilers.llvm10 import installation
from passlab.compilers.loading import load_programs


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
        overrides = [f"--override={path}" for path in paths[1:]]
        subprocess.run([installation.tool("llvm-link"), paths[0], *overrides, "-o", output], check=True)
        return load_programs([output], pool)[0]


def spread(pool):
    """Real programs whose sizes rise by about threefold each."""
    small = ["sources-validation:60", "builtin-test"]
    programs = load_programs(small, pool)
    nearest = [min(programs, key=lambda p, size=size: abs(p.instructions - size)) for size in (200, 650, 2000)]
    return [*nearest, *(linked(pool, size) for size in (6000, 20_000, 62_000))]
