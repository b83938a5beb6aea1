"""The training set's build, on tiny sdists served by an index on this machine."""

import hashlib
import io
import tarfile
import threading
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Literal

import pytest

from passlab.compilers.llvm10 import installation
from passlab.compilers.tools import run_tool
from passlab.errors import PasslabError
from passlab.generators.training_set import TRAIN, VALIDATION
from passlab.generators.training_set.builder import build
from passlab.generators.training_set.modules import level_of
from passlab.generators.training_set.packages import Package, pinned_packages

HEADER = """#include <assert.h>
static inline void check(int n) { assert(n > 0); }
#define LOOP(step) { check(n); int s = 0; for (int i = 0; i < n; i++) { a[i] = s; s += step; } return s; }
"""
FIRST = """#include <loop.h>
static const int table[4] = {3, 1, 4, 1};
static int calls;
__attribute__((noinline)) static int look_up(int i) { return table[i & 3] + calls++; }
int sum(int *a, int n) LOOP(look_up(a[i + 1]) * a[i + 2] / a[i + 3])
int mix(int *a, int n) LOOP((a[i + 1] ^ s) % a[i + 2] / a[i + 3])
int mix_again(int *a, int n) LOOP((a[i + 1] ^ s) % a[i + 2] / a[i + 3])
"""
SECOND = """#include <loop.h>
#include <vector>
struct Shape { Shape(int); std::vector<int> sides; };
Shape::Shape(int n) : sides(n) { for (int &side : sides) side = 360 / n--; }
Shape square(4);
int grow(int *a, int n) LOOP(Shape(a[i + 1]).sides[s])
"""


def publish(index: Path, name: str, split: Literal["train", "validation"], files: dict[str, str]) -> Package:
    archive = index / name / f"{name}-1.0.tar.gz"
    archive.parent.mkdir()
    with tarfile.open(archive, "w:gz") as tar:
        for path, text in (files | {"include/loop.h": HEADER, "setup.py": "raise SystemExit(1)"}).items():
            member = tarfile.TarInfo(f"{name}-1.0/{path}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    (archive.parent / "index.html").write_text(f'<a href="{archive.name}">{archive.name}</a>')
    return Package(
        name=name,
        version="1.0",
        sha256=hashlib.sha256(archive.read_bytes()).hexdigest(),
        licence="MIT",
        split=split,
        files=("*.c*",),
        flags=("-Iinclude",),
    )


def modules(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def text_of(bitcode: bytes) -> str:
    return run_tool([installation.tool("llvm-dis")], bitcode).decode()


@pytest.fixture(scope="module")
def index(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    installation.TOOLCHAIN.ensure()
    folder = tmp_path_factory.mktemp("index")
    handler = partial(SimpleHTTPRequestHandler, directory=str(folder))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        patch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{server.server_port}/")
        patch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


@pytest.fixture(scope="module")
def packages(index: Path) -> list[Package]:
    # A copy is a duplicate only at the same level, so it takes a name that is given that level.
    first = publish(index, "first", "train", {"loops.c": FIRST})
    level = level_of(first, Path("loops.c"))
    second = first.model_copy(update={"name": "second"})
    copy = next(name for n in range(1000) if level_of(second, Path(name := f"copy{n}.c")) == level)
    files = {"shape.cpp": SECOND, copy: FIRST.replace("mix", "blend")}
    return [first, publish(index, "second", "validation", files)]


@pytest.fixture(scope="module")
def built(packages: list[Package], tmp_path_factory: pytest.TempPathFactory) -> dict[str, bytes]:
    build(packages, folder := tmp_path_factory.mktemp("built"))
    return modules(folder)


def test_each_package_has_files_and_functions_in_its_own_split(built: dict[str, bytes]) -> None:
    kinds = {(str(Path(name).parent), name.split(".")[2].partition("-")[0]) for name in built}
    assert kinds == {(p, kind) for p in ("train/first", "validation/second") for kind in ("file", "function")}


def test_renamed_copies_are_dropped_within_and_across_splits(built: dict[str, bytes]) -> None:
    assert sum("function-mix" in name for name in built) == 1
    assert not [name for name in built if "copy" in name]


def test_a_function_keeps_its_callees_and_constants_only(built: dict[str, bytes]) -> None:
    (text,) = [text_of(bitcode) for name, bitcode in built.items() if "function-sum." in name]
    assert any(line.startswith("define internal") and "@look_up" in line for line in text.splitlines())
    assert "[i32 3, i32 1, i32 4, i32 1]" in text
    assert "@calls = external" in text
    assert "@mix" not in text


def test_a_build_elsewhere_is_identical(packages: list[Package], built: dict[str, bytes], tmp_path: Path) -> None:
    build(packages, tmp_path)
    assert modules(tmp_path) == built


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sha256": "0" * 64}, "first 1.0: .* pinned checksum"),
        ({"version": "2.0"}, "first 2.0: .* no sdist"),
        ({"name": "absent"}, "absent 1.0: .* does not have it"),
        ({"files": ("src/*.c",)}, "first: no file matches"),
        ({"flags": ()}, "first: could not compile loops.c: .*loop.h"),
    ],
)
def test_a_fault_stops_the_build(
    packages: list[Package], tmp_path: Path, change: dict[str, object], message: str
) -> None:
    with pytest.raises(PasslabError, match=message):
        build([packages[0].model_copy(update=change)], tmp_path)
    assert not modules(tmp_path)


def test_every_package_is_pinned_and_permissive() -> None:
    for package in pinned_packages():
        assert len(bytes.fromhex(package.sha256)) == 32
        assert "GPL" not in package.licence


@pytest.mark.slow
@pytest.mark.skipif(not (TRAIN, VALIDATION)[0].installed, reason="the training set takes minutes to build")
def test_the_real_set_is_large_enough() -> None:
    train, validation = (dataset.members() for dataset in (TRAIN, VALIDATION))
    assert len(train) >= 5000
    assert 0.12 < len(validation) / len(train + validation) < 0.22
    assert not {name.split("/")[0] for name in train} & {name.split("/")[0] for name in validation}
