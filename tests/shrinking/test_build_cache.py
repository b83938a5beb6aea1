"""The objects that `shrink` keeps from one run to the next."""

import os
from pathlib import Path

import pytest

from builds import words
from passlab.apps.shrink import build_cache
from passlab.apps.shrink.build_cache import CachedCompile
from passlab.builds.plans import plan


@pytest.fixture(autouse=True)
def objects(here, tmp_path, monkeypatch):
    monkeypatch.setattr(build_cache, "_folder", lambda: tmp_path / "objects")
    Path("first").mkdir()
    Path("second").mkdir()
    Path("second/a.h").write_text("#define N 1")
    Path("a.c").write_text('#include "a.h"\nint f(void) { return N; }')
    return tmp_path / "objects"


def cached(compiler, options=""):
    return CachedCompile.of(
        plan(words(f"{compiler} -Os -Ifirst -Isecond {options} -c a.c"), str(Path.cwd())).compiles[0]
    )


@pytest.mark.parametrize("compiler", ["gcc", "CLANG"])
def test_an_object_is_recalled_until_anything_that_it_depends_on_changes(compiler):
    built = cached(compiler).build(())
    Path("a.o").write_bytes(b"the user's build has run")
    assert cached(compiler).stored(()) == built
    assert not cached(compiler).stored(("level:z",))
    assert not cached(compiler, "-fno-inline").stored(())
    for header, value in (("second/a.h", 2), ("first/a.h", 3)):
        Path(header).write_text(f"#define N {value}")
        assert not cached(compiler).stored(())
        assert cached(compiler).build(()).object != built.object


def test_a_file_whose_assembly_reads_another_is_never_kept():
    Path("second/a.h").write_text('#define N 1\n__asm__(".incbin \\"a.c\\"");')
    cached("gcc").build(())
    assert not cached("gcc").stored(())


def test_the_objects_used_longest_ago_go_first(objects, monkeypatch):
    objects.mkdir()
    for used, name in enumerate("bca"):
        (objects / name).write_bytes(b"1234")
        os.utime(objects / name, (used, used))
    monkeypatch.setattr(build_cache, "_MOST_BYTES", 9)
    build_cache.trim_cache()
    assert sorted(path.name for path in objects.iterdir()) == ["a", "c"]
