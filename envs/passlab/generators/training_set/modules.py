"""Compiles one source file into modules for the training set: the whole file, and single functions of it."""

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

_SIZES = range(20, 20_001)
_FUNCTIONS_PER_FILE = 60
_MOST_INSTRUCTIONS_WITH_CALLEES = 2_000
_PREFERRED_INSTRUCTIONS = 50

_LEVEL_FLAGS = {
    "unoptimised": UNOPTIMISED,
    "O0": ("-O0", "-Xclang", "-disable-O0-optnone"),
    "O1": ("-O1",),
    "O2": ("-O2",),
    "O3": ("-O3",),
    "Os": ("-Os",),
}
_LEVEL_SHARES = {"unoptimised": 7, "O0": 3, "O1": 2, "O2": 4, "O3": 3, "Os": 1}
_FIXED_CLOCK = ('-D__DATE__="Jan  1 2020"', '-D__TIME__="00:00:00"', '-D__TIMESTAMP__=""')
_STANDARD_LIBRARY = re.compile(r"_ZZ?N?K?(S[tabsiod]|9__gnu_cxx)")


@dataclass(frozen=True)
class TrainingModule:
    """A module that may join the training set."""

    name: str
    whole_file: bool
    bitcode: bytes
    features: bytes
    """The module's feature counts, which are equal for modules that differ only in names or constants."""


def shuffle_key(name: str) -> int:
    """A sort key that gives an order which looks random and is the same on every machine."""
    return int.from_bytes(sha256(name.encode()).digest()[:8])


def level_of(package: Package, path: Path) -> str:
    """The optimisation level at which a file is compiled, drawn by its name in proportion to the shares."""
    levels = [level for level, share in _LEVEL_SHARES.items() for _ in range(share)]
    return levels[shuffle_key(f"{package.name}/{path}") % len(levels)]


def _short_name(symbol: str) -> str:
    """A form of the symbol that fits in a file's name, which a mangled name may not."""
    short = re.sub(r"\W", "_", symbol, flags=re.ASCII)[:48]
    return short if short == symbol else f"{short}_{shuffle_key(symbol):016x}"


def _modules(package: Package, path: Path) -> Iterator[TrainingModule]:
    from passlab.compilers.llvm10.extraction import DivisibleModule
    from passlab.compilers.llvm10.module import LlvmModule

    level = level_of(package, path)
    stem = "-".join(path.parts)

    def if_of_right_size(kind: str, module: LlvmModule) -> Iterator[TrainingModule]:
        features = module.features()
        if features.item(INSTRUCTIONS) in _SIZES:
            module.verify()
            yield TrainingModule(f"{stem}.{kind}.{level}", kind == "file", module.bitcode(), features.tobytes())

    flags = (*package.flags, *_FIXED_CLOCK, f"-fmacro-prefix-map={installation.TOOLCHAIN.folder}/=")
    whole = DivisibleModule(compile_source(path, flags, _LEVEL_FLAGS[level]))
    whole.normalise()
    yield from if_of_right_size("file", whole)

    sizes = whole.function_sizes()
    if len(sizes) == 1:
        return
    symbols = [symbol for symbol, size in sizes.items() if size in _SIZES]
    if package.split == "validation":
        # The standard library's templates are left out, since the training packages instantiate them too.
        symbols = [symbol for symbol in symbols if not _STANDARD_LIBRARY.match(symbol)]
    symbols.sort(key=lambda symbol: (sizes[symbol] < _PREFERRED_INSTRUCTIONS, shuffle_key(f"{stem}/{symbol}")))
    for symbol in symbols[:_FUNCTIONS_PER_FILE]:
        part = whole.extract(symbol, callees=True)
        if part.features()[INSTRUCTIONS] > _MOST_INSTRUCTIONS_WITH_CALLEES:
            part = part.extract(symbol, callees=False)
        yield from if_of_right_size(f"function-{_short_name(symbol)}", part)


def modules_of_file(package: Package, root: Path, path: Path) -> list[TrainingModule]:
    """The modules of the file `root / path`, normalised. This runs inside a sandbox."""
    # clang is given relative paths only, since it writes them into assertions and the names of lambdas.
    with contextlib.chdir(root):
        return list(_modules(package, path))
