"""Builds the training set: fetches each package, cuts up its files and keeps the modules that are new."""

import tempfile
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import track

from passlab.compilers.jobs import Job, Pool
from passlab.errors import PasslabError
from passlab.generators.training_set.downloads import fetch
from passlab.generators.training_set.packages import Package
from passlab.generators.training_set.pieces import Piece, cut, rank
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.sandbox import Limits

MODULES_PER_PACKAGE = 600
_LIMITS = Limits(deadline=900)  # a slow machine must build the same set


def _cut_package(package: Package, root: Path, pool: Pool) -> list[Piece]:
    paths = package.sources(root)
    jobs = [Job(partial(cut, package, root, path), work=(root / path).stat().st_size) for path in paths]
    pieces = []
    for path, outcome in zip(paths, pool.run(jobs), strict=True):
        # Skipping the file would leave this machine with another set under the same name.
        if outcome.value is None:
            raise PasslabError(
                f"{package.name}: could not compile {path}: {outcome.error}\n"
                "Check the free memory and disk space, then run the command again."
            )
        pieces += outcome.value
    return pieces


def _select(pieces: Iterable[Piece], seen: set[bytes]) -> list[Piece]:
    """A package's share of modules, whole files first. Adds them to `seen`."""
    kept: list[Piece] = []
    for piece in sorted(pieces, key=lambda piece: (not piece.whole_file, rank(piece.name))):
        if len(kept) < MODULES_PER_PACKAGE and piece.features not in seen:
            seen.add(piece.features)
            kept.append(piece)
    return kept


def build(packages: Sequence[Package], folder: Path) -> None:
    """Writes `<split>/<package>/<name>.bc`. Of equal modules, the earlier package's is kept."""
    console = Console(stderr=True)
    shown = partial(track, console=console, disable=not console.is_terminal)
    seen: set[bytes] = set()
    with tempfile.TemporaryDirectory(dir=folder) as sources:
        # Every download comes first, so that a network fault wastes no compilation.
        roots = {package.name: fetch(package, Path(sources)) for package in shown(packages, "Downloading")}
        with LocalPool(limits=_LIMITS) as pool:
            for package in shown(packages, "Compiling"):
                target = folder / package.split / package.name
                target.mkdir(parents=True)
                for piece in _select(_cut_package(package, roots[package.name], pool), seen):
                    (target / f"{piece.name}.bc").write_bytes(piece.bitcode)
