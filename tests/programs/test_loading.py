import codecs
import logging
import subprocess
from functools import partial

import pytest

from passlab.compilers.jobs import Job
from passlab.compilers.llvm10 import installation
from passlab.compilers.llvm10.reader import read, read_many
from passlab.compilers.loading import load_programs, load_sources
from passlab.errors import InputError
from passlab.programs.sources import find_sources

C = "int twice(int x) { return 2 * x; }\n"
IR = "define i32 @f(i32 %x) {\n  %y = add i32 %x, %x\n  ret i32 %y\n}\n"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assemble(text):
    return subprocess.run([installation.tool("llvm-as")], input=text.encode(), capture_output=True, check=True).stdout


def test_each_kind_of_file(pool, tmp_path):
    cxx = "#include <valarray>\nint first(std::valarray<int>& v) { return v[0]; }"
    files = {"a.c": C, "b.cpp": cxx, "c.ll": IR, "d.bc": assemble(IR)}
    programs = load_programs([write(tmp_path / name, content) for name, content in files.items()], pool)
    assert [program.instructions for program in programs[2:]] == [2, 2]
    assert programs[0].instructions == 5
    assert programs[2].digest == programs[3].digest


@pytest.mark.parametrize(
    ("suffix", "text"), [(".c", "#include <assert.h>\nvoid f(int x) { assert(x); }\n"), (".ll", IR)]
)
def test_line_endings_marks_and_folders_change_nothing(pool, tmp_path, suffix, text):
    clean = write(tmp_path / f"a{suffix}", text)
    saved = write(tmp_path / "-é $x" / f"a{suffix}", codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    first, second = load_programs([clean, saved.as_uri()], pool)
    assert first.digest == second.digest


def test_flags(pool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "include/body.h", "#define BODY return VALUE;")
    write(tmp_path / "a.c", "#include <body.h>\nint f(void) { BODY }")
    assert load_programs(["a.c"], pool, ["-Iinclude", "-DVALUE=1"])[0].instructions == 1
    with pytest.raises(InputError, match=r"body\.h.*-I"):
        load_programs(["a.c"], pool)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.c", "int f( {", r"a\.c:1:8: error.*correct the source"),
        ("a.c", "", "module is empty"),
        ("a.c", C.encode("utf-16"), "UTF-16"),
        ("a.ll", "", "module is empty"),
        ("a.ll", IR.encode("utf-16"), "UTF-16"),
        ("a.ll", "define i32 @f(ptr noundef %p) {\n  ret i32 0\n}", "newer LLVM.*source"),
        ("a.ll", "define i32 @f() {\n  %x = add i32 %x, 1\n  ret i32 %x\n}", "not valid LLVM 10 IR"),
        ("a.bc", lambda: assemble(IR)[:600], "truncated"),
        ("a.bc", lambda: assemble(IR)[:601], "truncated"),
        ("a.rs", "fn main() {}", "must end in one of"),
    ],
)
def test_a_bad_file_gets_a_line_with_its_cause(pool, tmp_path, name, content, message):
    with pytest.raises(InputError, match=message) as caught:
        load_programs([write(tmp_path / name, content() if callable(content) else content)], pool)
    assert name in str(caught.value)
    assert "\n" not in str(caught.value)


def test_in_a_folder_a_bad_program_is_reported_and_the_rest_go_on(pool, tmp_path, caplog):
    for name, content in {
        "a.c": C,
        "bad.c": "int (",
        "deep/c.ll": IR,
        "LOUD.CPP": C,
        "._a.c": b"\0",
        "notes.txt": "",
    }.items():
        write(tmp_path / name, content)
    with caplog.at_level(logging.WARNING):
        programs = load_programs([tmp_path], pool)
    assert [program.name for program in programs] == [str(tmp_path / "a.c"), str(tmp_path / "deep/c.ll")]
    assert len(caplog.messages) == 2
    assert "LOUD.CPP: its name must end in" in caplog.text
    assert "bad.c" in caplog.text


def test_datasets_by_name(tmp_path, monkeypatch):
    for number in range(9):
        write(tmp_path / "cbench-v1" / f"p{number}.ll", IR)
    monkeypatch.setenv("PASSLAB_DATASETS", str(tmp_path))
    assert len(find_sources(["cbench-v1", "benchmark://cbench-v1"])) == 9
    [source] = find_sources(["benchmark://cbench-v1/p3", "cbench-v1/p3"])
    assert (source.path, source.uri) == (tmp_path / "cbench-v1/p3.ll", "benchmark://cbench-v1/p3")
    assert set(find_sources(["cbench-v1:3"])) < set(find_sources(["cbench-v1:5"]))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("cbench", "did you mean 'cbench-v1'"),
        ("benchmark://builtin-test/lru_cach", "did you mean 'lru_cache'"),
        ("benchmark://builtin-test/../train/bignum", "unknown program"),
        ("missing.c", "no such file"),
        ("csmith-v0", "has no end"),
        ("csmith-v0/x", "seed"),
        ("", "empty"),
    ],
)
def test_unknown_names(spec, message):
    with pytest.raises(InputError, match=message):
        find_sources([spec])


def test_the_built_in_split_is_disjoint(built_in):
    assert len({program.digest for program in built_in}) == len(built_in)
    assert {program.suite for program in built_in} == {"builtin-train", "builtin-test"}


def test_a_batch_gives_the_modules_that_clang_itself_does(pool, tmp_path):
    shared = "struct s { int a; }; int f(struct s *p) { return p->a + VALUE + __FILE__[1]; }"
    files = {
        "first.c": '#pragma clang diagnostic ignored "-Wreturn-type"\n' + shared,
        "bad.c": "int f(void) { return; }",
        "same.c": shared,
        'é "$\\/deep.c': "#include <stdio.h>\n" + shared,
        "vector.cpp": "#include <vector>\nint f(std::vector<int>& v) { v.push_back(VALUE); return v[0]; }",
        "text.ll": IR,
    }
    for name, content in files.items():
        write(tmp_path / name, content)
    sources = find_sources(tmp_path, ['-DVALUE=sizeof "a $b\\n"', "-g", "-mllvm", "-inline-threshold=1"])
    batch, *alone = pool.run([Job(partial(read_many, sources)), *(Job(partial(read, source)) for source in sources)])
    assert len(batch.value) == 5
    assert {n: r[:2] for n, r in batch.value.items()} == {n: o.value[:2] for n, o in enumerate(alone) if o.value}


def test_a_file_that_crashes_clang_costs_its_batch_nothing(pool, tmp_path):
    for number in range(20):
        write(tmp_path / f"{number:02}.c", C if number != 7 else "#pragma clang __debug crash\n")
    programs, faults = load_sources(find_sources(tmp_path), pool)
    assert (len(programs), [source.path.name for source in faults]) == (19, ["07.c"])


def test_flags_reach_the_users_suites_and_no_others(pool, tmp_path, monkeypatch):
    write(tmp_path / "mine/a.c", "int f(void) { return VALUE; }")
    monkeypatch.setenv("PASSLAB_DATASETS", str(tmp_path))
    assert load_programs(["mine"], pool, ["-DVALUE=1"])[0].instructions == 1
    assert find_sources(["builtin-test"], ["-DVALUE=1"]) == find_sources(["builtin-test"])


def test_too_many_programs_or_too_large_a_file_is_refused(pool, tmp_path, monkeypatch):
    with (tmp_path / "huge.bc").open("wb") as file:
        file.truncate(257 << 20)
    with pytest.raises(InputError, match="limit of 256 MB"):
        load_programs([tmp_path / "huge.bc"], pool)
    with pytest.raises(InputError, match="limit of 500,000 programs"):
        find_sources("csmith-v0:1000000000")
    assert len(find_sources("builtin-test:1000000000")) == 10
    monkeypatch.setattr("passlab.programs.sources.MOST_PROGRAMS", 1)
    with pytest.raises(InputError, match="name some of its subfolders"):
        find_sources(write(tmp_path / "a.c", C).parent)
