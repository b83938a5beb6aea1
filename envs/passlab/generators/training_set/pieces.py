"""Turns one source file into modules: the whole file, and single functions."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from passlab.compilers.features import INSTRUCTIONS
from passlab.compilers.llvm10 import installation
from passlab.compilers.llvm10.reader import UNOPTIMISED, compile_source
from passlab.generators.training_set.packages import Package

MIN_INSTRUCTIONS, MAX_INSTRUCTIONS = 20, 20_000
FUNCTIONS_PER_FILE = 60
_MAX_WITH_CALLEES = 2_000
_PREFERRED_INSTRUCTIONS = 50

LEVELS = {
    "unoptimised": UNOPTIMISED,
    "O0": ("-O0", "-Xclang", "-disable-O0-optnone"),
    "O1": ("-O1",),
    "O2": ("-O2",),
    "O3": ("-O3",),
    "Os": ("-Os",),
}
_SHARES = {"unoptimised": 7, "O0": 3, "O1": 2, "O2": 4, "O3": 3, "Os": 1}
_FIXED_CLOCK = ('-D__DATE__="Jan  1 2020"', '-D__TIME__="00:00:00"', '-D__TIMESTAMP__=""')
_STANDARD_LIBRARY = re.compile(r"_ZZ?N?K?(S[tabsiod]|9__gnu_cxx)")


@dataclass(frozen=True)
class Piece:
    """A module that may join the training set."""

    name: str
    whole_file: bool
    bitcode: bytes
    features: bytes
    """Equal for modules that differ only in names or constants."""


def rank(name: str) -> int:
    """A place in an order that looks random and is the same on every machine."""
    return int.from_bytes(sha256(name.encode()).digest()[:8])


def level_of(package: Package, path: Path) -> str:
    levels = [level for level, share in _SHARES.items() for _ in range(share)]
    return levels[rank(f"{package.name}/{path}") % len(levels)]


def _label(symbol: str) -> str:
    """Mangled names can be longer than a file's name may be."""
    short = re.sub(r"\W", "_", symbol, flags=re.ASCII)[:48]
    return short if short == symbol else f"{short}_{rank(symbol):016x}"


def _pieces(package: Package, path: Path) -> Iterator[Piece]:
    from passlab.compilers.llvm10.extraction import DivisibleModule
    from passlab.compilers.llvm10.module import LlvmModule

    level, stem = level_of(package, path), "-".join(path.parts)

    def piece(kind: str, module: LlvmModule) -> Iterator[Piece]:
        features = module.features()
        if MIN_INSTRUCTIONS <= features[INSTRUCTIONS] <= MAX_INSTRUCTIONS:
            module.verify()
            yield Piece(f"{stem}.{kind}.{level}", kind == "file", module.bitcode(), features.tobytes())

    flags = (*package.flags, *_FIXED_CLOCK, f"-fmacro-prefix-map={installation.TOOLCHAIN.folder}/=")
    whole = DivisibleModule(compile_source(path, flags, LEVELS[level]))
    whole.normalise()
    yield from piece("file", whole)

    sizes = whole.function_sizes()
    if len(sizes) == 1:
        return
    symbols = [symbol for symbol, size in sizes.items() if MIN_INSTRUCTIONS <= size <= MAX_INSTRUCTIONS]
    if package.split == "validation":
        # The training packages instantiate the same templates.
        symbols = [symbol for symbol in symbols if not _STANDARD_LIBRARY.match(symbol)]
    symbols.sort(key=lambda symbol: (sizes[symbol] < _PREFERRED_INSTRUCTIONS, rank(f"{stem}/{symbol}")))
    for symbol in symbols[:FUNCTIONS_PER_FILE]:
        part = whole.extract(symbol, callees=True)
        if part.features()[INSTRUCTIONS] > _MAX_WITH_CALLEES:
            part = part.extract(symbol, callees=False)
        yield from piece(f"function-{_label(symbol)}", part)


def cut(package: Package, root: Path, path: Path) -> list[Piece]:
    """The modules of the file `root / path`, normalised. Runs in a sandbox."""
    # clang is given relative paths only, since it writes them into assertions and the names of lambdas.
    with contextlib.chdir(root):
        return list(_pieces(package, path))
