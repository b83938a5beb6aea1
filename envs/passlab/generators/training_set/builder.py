"""Builds the training set: downloads each package, compiles its files into modules, and drops the duplicates."""

import tempfile
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import track

from passlab.compilers.jobs import Job, Pool
from passlab.errors import PasslabError
from passlab.generators.training_set.downloads import fetch
from passlab.generators.training_set.modules import TrainingModule, modules_of_file, shuffle_key
from passlab.generators.training_set.packages import Package
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.sandbox import Limits

MODULES_PER_PACKAGE = 600
_LIMITS = Limits(deadline=900)  # The deadline is long, since a slow machine must build the same set.


def _compile_package(package: Package, root: Path, pool: Pool) -> list[TrainingModule]:
    paths = package.sources(root)
    jobs = [Job(partial(modules_of_file, package, root, path), work=(root / path).stat().st_size) for path in paths]
    modules = []
    for path, outcome in zip(paths, pool.run(jobs), strict=True):
        # Skipping the file would leave this machine with another set under the same name.
        if outcome.value is None:
            raise PasslabError(
                f"{package.name}: could not compile {path}: {outcome.error}\n"
                "Check the free memory and disk space, then run the command again."
            )
        modules += outcome.value
    return modules


def _select(modules: Iterable[TrainingModule], seen: set[bytes]) -> list[TrainingModule]:
    """Chooses a package's modules, whole files first. It skips those with features in `seen`, and adds the rest."""
    kept: list[TrainingModule] = []
    for module in sorted(modules, key=lambda module: (not module.whole_file, shuffle_key(module.name))):
        if len(kept) < MODULES_PER_PACKAGE and module.features not in seen:
            seen.add(module.features)
            kept.append(module)
    return kept


def build(packages: Sequence[Package], folder: Path) -> None:
    """Writes `<split>/<package>/<name>.bc`. Of equal modules, the earlier package's is kept."""
    console = Console(stderr=True)
    with_progress = partial(track, console=console, disable=not console.is_terminal)
    seen: set[bytes] = set()
    with tempfile.TemporaryDirectory(dir=folder) as sources:
        # Every download comes first, so that a network fault wastes no compilation.
        roots = {package.name: fetch(package, Path(sources)) for package in with_progress(packages, "Downloading")}
        with LocalPool(limits=_LIMITS) as pool:
            for package in with_progress(packages, "Compiling"):
                target = folder / package.split / package.name
                target.mkdir(parents=True)
                modules = _compile_package(package, roots[package.name], pool)
                for module in _select(modules, seen):
                    (target / f"{module.name}.bc").write_bytes(module.bitcode)
