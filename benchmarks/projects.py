"""Five of Debian 12's source packages, none of them in the training set. `apt-get source` must work."""

import json
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple


class Project(NamedTuple):
    """Its commands run in a copy of its folder, with CC and CXX set."""

    package: str
    files: str
    """Those of its library and its program, and not of its tests."""
    build: str
    test: str
    binaries: str
    workload: str


_CMAKE = "cmake -S . -B out -DCMAKE_EXPORT_COMPILE_COMMANDS=ON {} && cmake --build out -j2"
PROJECTS = (
    Project(
        "bzip2",
        "blocksort.c huffman.c crctable.c randtable.c compress.c decompress.c bzlib.c bzip2.c",
        'make -j2 bzip2 CC="$CC" CFLAGS="$CFLAGS -D_FILE_OFFSET_BITS=64"',
        "LD_LIBRARY_PATH=. make test",
        "bzip2 libbz2.so",
        "head -c 4000000 $(command -v cmake) | LD_LIBRARY_PATH=. ./bzip2 | LD_LIBRARY_PATH=. ./bzip2 -d",
    ),
    Project(
        "cjson",
        "cJSON.c cJSON_Utils.c",
        _CMAKE.format("-DENABLE_CJSON_UTILS=ON -DENABLE_CUSTOM_COMPILER_FLAGS=OFF"),
        "ctest --test-dir out",
        "out/libcjson.so",
        "for n in $(seq 200); do out/cJSON_test; done",
    ),
    Project(
        "double-conversion",
        "double-conversion/*.cc",
        _CMAKE.format("-DBUILD_TESTING=ON -DBUILD_SHARED_LIBS=ON"),
        "ctest --test-dir out",
        "out/libdouble-conversion.so",
        "out/test/cctest/cctest test-dtoa test-strtod",
    ),
    Project(
        "tinyxml2",
        "tinyxml2.cpp",
        _CMAKE.format("-DBUILD_SHARED_LIBS=ON"),
        "ctest --test-dir out",
        "out/libtinyxml2.so",
        "for n in $(seq 10); do out/xmltest; done",
    ),
    Project(
        "zlib",
        "adler32.c crc32.c deflate.c gz*.c inf*.c trees.c compress.c uncompr.c zutil.c",
        "./configure --shared && make -j2",
        "make test",
        "libz.so",
        "head -c 8000000 $(command -v cmake) | LD_LIBRARY_PATH=. ./minigzipsh | LD_LIBRARY_PATH=. ./minigzipsh -d",
    ),
)


def fetch(project: Project, folder: Path) -> Path:
    if not list(folder.glob(f"{project.package}-*/")):
        subprocess.run(["apt-get", "source", "-qq", project.package], cwd=folder, check=True, capture_output=True)
    return next(folder.glob(f"{project.package}-*/"))


def recorder(folder: Path) -> Path:
    """A prefix for CC that notes each command in `commands`, as Bear would."""
    (script := folder / "record").write_text(
        f'#!/bin/bash\necho "$(printf "%q " "$PWD" "$@")" >> {folder}/commands\nexec "$@"\n'
    )
    script.chmod(0o755)
    return script


def write_database(project: Project, root: Path, log: Path, path: Path) -> None:
    """With the last compile of each file, which is the shared library's where there are two."""
    wanted = {file for pattern in project.files.split() for file in root.glob(pattern)}
    entries = {}
    for folder, *words in map(shlex.split, log.read_text().splitlines()):
        for file in (word for word in words if "-c" in words and Path(folder, word) in wanted):
            if Path(folder, file) not in entries or "-fPIC" in words:
                entries[Path(folder, file)] = {"directory": folder, "file": file, "arguments": words}
    path.write_text(json.dumps(list(entries.values()), indent=1))
