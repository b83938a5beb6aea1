"""Whole files of the training set's packages, as clang 22 reads them at -Oz, for x86-64 and for Thumb."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from passlab.builds.tools import CompileError, Runner
from passlab.compilers.clang.installation import CURRENT, path_of
from passlab.errors import PasslabError
from passlab.generators.training_set.packages import Package, pinned_packages
from passlab.programs.dataset import Dataset
from passlab.system.installation import Installation

_FILES_PER_PACKAGE = 12
_SOURCE_BYTES = range(3_000, 60_000)
_NEWLIB = Path("/usr/include/newlib")
_FRONT_END = ("-Oz", "-w", "-Wno-date-time", "-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes")


def thumb_flags() -> list[str]:
    """The flags for a Cortex-M4, with the headers of newlib and libstdc++ where Debian installs them."""
    libraries = sorted(_NEWLIB.glob("c++/*"))
    if not libraries:
        raise PasslabError("Thumb files need the Arm headers: install libnewlib-dev and libstdc++-arm-none-eabi-dev")
    library = libraries[-1]
    for_cxx = [f"-stdlib++-isystem{folder}" for folder in (library, library / "arm-none-eabi/thumb/v7e-m/nofp")]
    return ["--target=thumbv7em-none-eabi", *for_cxx, f"-idirafter{_NEWLIB}", "-Qunused-arguments"]


def _bitcode_files(package: Package, root: Path) -> Iterator[tuple[str, bytes]]:
    """The name and the bitcode of the chosen files. The targets take turns, except where a file needs Linux."""
    from passlab.compilers.llvm22.module import Llvm22Module
    from passlab.generators.training_set.modules import shuffle_key

    paths = [path for path in package.sources(root) if (root / path).stat().st_size in _SOURCE_BYTES]
    paths.sort(key=lambda path: shuffle_key(f"{package.name}/{path}"))
    target_flags = {"thumb": thumb_flags(), "x86-64": []}
    for number, path in enumerate(paths[:_FILES_PER_PACKAGE]):
        targets = ("thumb", "x86-64") if number % 2 else ("x86-64",)
        # Some code for x86-64 does without unwind tables, which changes what is smallest. So does a third of it here.
        tables = ["-fno-asynchronous-unwind-tables"] if number % 6 == 2 else []
        for target in targets:
            flags = [*target_flags[target], *tables, *package.flags, *_FRONT_END]
            try:
                bitcode = Runner(str(root)).run([path_of(CURRENT), *flags, str(path), "-o", "-"]).stdout
            except CompileError:
                continue
            # A file that is meant for another processor has no code.
            if Llvm22Module(bitcode).instructions:
                yield f"{'-'.join(path.parts)}.{target}.bc", bitcode
            break


def _build(folder: Path) -> None:
    from passlab.generators.training_set.downloads import fetch

    thumb_flags()  # Missing headers are reported before anything is downloaded.
    with tempfile.TemporaryDirectory(dir=folder) as sources:
        for package in pinned_packages():
            target = folder / package.split / package.name
            target.mkdir(parents=True)
            for name, bitcode in _bitcode_files(package, fetch(package, Path(sources))):
                (target / name).write_bytes(bitcode)


_FILES = Installation("datasets/files-v1", "whole files of the training set (a few minutes)", _build)
_LICENCE = "various, all permissive"
TRAIN = Dataset(
    "files-train", "C and C++ files as clang 22 reads them, for x86-64 and Thumb", _FILES, "train", _LICENCE
)
VALIDATION = Dataset("files-validation", "The same, from other libraries", _FILES, "validation", _LICENCE)
