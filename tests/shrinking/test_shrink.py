"""`passlab shrink` on files, with the pinned clang and this machine's GCC."""

import json
import re
import shlex
import shutil
import signal
from importlib import resources
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from builds import (
    LAUNCHER,
    ONE_TRY,
    clang,
    copy_sources,
    launch,
    measure,
    needs,
    run,
    size_of,
    succeed,
    tree,
    write_database,
    write_start,
)
from commands import alive, passlab, records, refusal, start, wait_until
from passlab.api import shrink
from passlab.apps.shrink.file_search import seconds_for
from passlab.builds.recipes import Recipe
from passlab.compilers.clang.installation import CURRENT
from passlab.compilers.llvm22.installation import VERSION
from passlab.errors import InputError, PasslabError
from passlab.tracking.store import connect

CORPUS = resources.files("passlab.programs") / "corpus/test"
FREESTANDING = "static int step(int x, int k) { return (x << 3) ^ (x >> 5) ^ k; }\n" + "".join(
    f"""int f{n}(int *a, int n) {{ int s = {n}; for (int i = 0; i < n; i++) {{ switch (a[i] & 7) {{
    case 0: s = step(s, a[i + 1]); break; case 1: s += a[i + 2] * 3; break; case 2: s -= a[i + 3]; break;
    case 3: s ^= a[i + {n}]; break; case 4: s |= 64; break; default: a[i] = s; }} }} return s; }}\n"""
    for n in range(6)
)
THROWING = """#include <cstdio>
struct Guard { int n; ~Guard() { std::printf("%d ", n); } };
template <class T> T risky(T n) { Guard g{int(n)}; if (n > 2) throw n; return risky(n + 1) + 1; }
int main(int count, char **) { int unused; try { risky(count); } catch (int n) { std::printf("caught %d", n); } }
"""


def choices_by_file(path="out/recipe.json"):
    recipe = Recipe.read(path)
    return {entry["file"]: recipe.choices_of(entry) for entry in recipe.files}


def earnings(report):
    rows = re.findall(r"\| `(.*)` \| \d+ \| (\d*) \|", report.partition("## By choice")[2].partition("## ")[0])
    return {choice: int(figure or 0) for choice, figure in rows}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("my projé")
    (root / "build").mkdir()
    (root / "src").mkdir()
    (root / "CMakeLists.txt").touch()
    shutil.copy(CORPUS / "dinic_flow.c", root / "src/flow.c")
    files = {
        "bare.c": FREESTANDING,
        "throw.cpp": THROWING,
        "bad.c": "int f() { return }",
        "start.S": "nop",
        "none.c": "",
    }
    for name, text in files.items():
        (root / "src" / name).write_text(text)
    (root / "build/flags.rsp").write_text("-g -fstack-protector-all -fPIC")
    commands = [
        ("flow.c", f"ccache {clang()} @flags.rsp -O2 -MD -MF flow.d -o flow.o"),
        ("throw.cpp", f"{clang()}++ -O2 -Wall -std=c++17 -o throw.o"),
        ("bare.c", f"{clang()} --target=thumbv7m-none-eabi -ffunction-sections -o thumb.o"),
        ("bare.c", f"{clang()} -target riscv32-unknown-elf -march=rv32imc -o riscv.o"),
        *((name, f"{clang()} -O2") for name in ("bad.c", "start.S", "none.c")),
    ]
    entries = [
        {"directory": str(root / "build"), "file": f"../src/{name}", "command": f"{command} -c ../src/{name}"}
        for name, command in commands
    ]
    (root / "build/compile_commands.json").write_text(json.dumps(entries))
    before = tree(root)
    output = tmp_path_factory.mktemp("shrunk")
    done = passlab("shrink", root / "build/compile_commands.json", "--budget", ONE_TRY, "-o", output, "--json")
    assert tree(root) == before
    commands = [shlex.split(entry["command"].removeprefix("ccache ")) for entry in entries]
    return SimpleNamespace(
        build=root / "build", output=output, results=records(done, 1), errors=done.stderr, commands=commands
    )


def test_each_object_is_smaller_than_its_own_command_makes_it_at_oz(project, tmp_path):
    machines = []
    for result, command in zip(project.results[:4], project.commands, strict=False):
        succeed([*command, "-o", tmp_path / "own.o"], project.build)
        succeed([*command, "-Oz", "-o", tmp_path / "oz.o"], project.build)
        ours = measure(result["object"])
        theirs = measure(tmp_path / "oz.o")
        assert result["own_bytes"] == measure(tmp_path / "own.o").size
        assert (result["baseline_bytes"], result["bytes"]) == (theirs.size, ours.size)
        assert ours.size <= theirs.size
        assert ours.exported >= theirs.exported or result["status"] == "kept"
        assert (".eh_frame" in ours.sections, ours.debug) == (".eh_frame" in theirs.sections, theirs.debug)
        machines.append(ours.machine)
    assert machines == ["EM_X86_64", "EM_X86_64", "EM_ARM", "EM_RISCV"]
    assert project.results[0]["status"] == project.results[2]["status"] == "smaller"


def test_the_programs_still_work(project, tmp_path):
    for result, output in zip(project.results, ("", "3 2 1 caught 3"), strict=False):
        succeed([f"{clang()}++", result["object"], "-o", tmp_path / "program"])
        assert output in succeed([tmp_path / "program"]).stdout
    assert "__stack_chk_fail" in measure(project.results[0]["object"]).needed


def test_a_file_that_does_not_compile_is_reported_and_the_rest_go_on(project):
    bad, empty = project.results[4:]
    assert (bad["status"], bad["object"], empty["status"], empty["bytes"]) == ("failed", None, "same", 0)
    assert "bad.c:1:18: error: expected expression" in project.errors
    assert "start.S: skipped" in project.errors


def test_the_savings_are_in_mlflow_and_in_a_report_under_the_projects_name(project):
    name = project.build.parent.name
    [recorded] = connect().search_runs(["1"], f"attributes.run_name = 'shrink {name}'")
    assert recorded.data.metrics["bytes"] == sum(result["bytes"] or 0 for result in project.results)
    assert recorded.data.tags["toolchain"] == f"clang-{VERSION}"
    report = (project.output / f"{name}-report.md").read_text()
    flow = project.results[0]
    assert f"| `src/flow.c` | {flow['own_bytes']} | {flow['baseline_bytes']} | {flow['bytes']} |" in report
    assert "| `f0` |" in report
    assert earnings(report).keys() == {choice for result in project.results for choice in result["choices"]}
    assert min(earnings(report).values()) > 0


def test_the_launcher_makes_the_same_objects_in_a_copy_of_the_tree(project, tmp_path):
    build = shutil.copytree(project.build.parent, tmp_path / "moved") / "build"
    for result, command in zip(project.results[:4], project.commands, strict=False):
        succeed([project.output / "passlab-cc", project.output / "recipe.json", *command], build, PASSLAB_STRICT="1")
        made = build / command[command.index("-o") + 1]
        assert measure(made).size == result["bytes"]
        assert measure(made).debug or made.read_bytes() == Path(result["object"]).read_bytes()


def test_files_that_were_set_apart_are_left_alone(clang_start, here):
    copy_sources("rec.c")
    for name in ("b.c", "hot.c", "named.c", "excluded.c"):
        shutil.copy("rec.c", name)
    levels = {"rec.c": "-O2", "b.c": "-O2", "excluded.c": "-O2", "hot.c": "-O3", "named.c": "-O3"}
    database = write_database(*(f"CLANG {level} -c {name}" for name, level in levels.items()))
    results = shrink(database, "out", ONE_TRY, agent=clang_start, include=["named.c"], exclude=["ex*.c"])
    assert [result.status for result in results] == ["smaller", "smaller", "kept", "kept", "smaller"]
    assert "built at -O3 and the rest at -O2" in results[3].note
    done = launch("CLANG -O3 -c hot.c", "out/recipe.json", PASSLAB_STRICT="1")
    assert (done.returncode, done.stderr, measure("hot.o").size) == (0, "", size_of("CLANG -O3 -c hot.c"))
    with pytest.raises(InputError, match="matches no file"):
        shrink(database, "out", exclude=["absent.c"])


def test_a_file_is_kept_with_the_reason_if_the_size_level_would_spoil_it(clang_start, here):
    Path("ram.c").write_text(
        """#ifdef __OPTIMIZE_SIZE__
        __attribute__((noinline))
        #endif
        static void wait(volatile int *p) { p[1] = 0x1234567; p[2] = 0x7654321; p[3] = 9; while (*p & 1); }
        __attribute__((section(".ramfunc"))) void erase(volatile int *p) { wait(p); p[5] = 1; wait(p); wait(p + 9); }"""
    )
    Path("fast.c").write_text("#ifdef __OPTIMIZE_SIZE__\n#error too slow\n#endif\nint f(void) { return 1; }")
    database = write_database("CLANG -O2 -c ram.c", "CLANG -O2 -c fast.c")
    ram, fast = shrink(database, "out", ONE_TRY, agent=clang_start)
    assert (ram.status, ram.bytes, fast.status) == ("kept", ram.own_bytes, "kept")
    assert "gains a reference to wait" in ram.note
    assert "too slow" in fast.note


def test_a_choice_can_mend_what_the_size_level_spoils(clang_start, here):
    handler = "volatile int *p = (int *)4096; p[1] = p[2] * 3 + p[3]; p[4] = p[5] ^ p[6];"
    handlers = "".join(f"__attribute__((interrupt)) void {name}(void) {{ {handler} }}" for name in "ab")
    Path("a.c").write_text(FREESTANDING + handlers)
    flags = ["--target=riscv32-unknown-elf", "-O2"]
    [result] = shrink("a.c", "out", ONE_TRY, agent=clang_start, flags=flags, clang=CURRENT)
    assert "codegen:enable-machine-outliner=never" in result.choices
    assert result.bytes < result.own_bytes


@needs("arm-none-eabi-gcc")
def test_gcc_builds_its_own_entries(here):
    copy_sources("pin.c", "rec.c")
    commands = [f"arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -Os -c {name}" for name in ("pin.c", "rec.c")]
    agent = write_start("start.safetensors", "arm-none-eabi-gcc", "flag:no-early-inlining")
    pin, rec = shrink(write_database(*commands), "out", ONE_TRY, agent=agent)
    assert measure(pin.object).symbols["pins"] == 8  # Its enums are short, and clang's are not.
    assert rec.toolchain.startswith("gcc-")
    assert launch(commands[1], "out/recipe.json", PASSLAB_STRICT="1").returncode == 0
    assert measure("rec.o").size == rec.bytes < rec.own_bytes


def test_a_second_run_compiles_nothing_unchanged_keeps_its_figures_and_never_regresses(here, tmp_path, monkeypatch):
    monkeypatch.setenv("PASSLAB_CACHE", str(tmp_path / "cache"))
    copy_sources("rec.c")
    shutil.copy("rec.c", "other.c")
    agent = write_start("start.safetensors", "gcc", "level:z flag:no-move-loop-invariants flag:no-bit-tests")
    database = write_database("gcc -O2 -c rec.c", "gcc -O2 -c other.c")
    first, _ = shrink(database, "out", ONE_TRY, agent=agent)
    assert first.choices == ("flag:no-move-loop-invariants", "level:z")
    written = tree("out")
    assert earnings(Path("out/project-report.md").read_text()) == {
        "level:z": size_of("gcc -Os -fno-move-loop-invariants -c rec.c") - first.bytes,
        "flag:no-move-loop-invariants": size_of("gcc -Oz -c rec.c") - first.bytes,
    }

    def cached():
        return {path: path.stat().st_ino for path in (tmp_path / "cache/objects").iterdir()}

    objects = cached()
    shrink(database, "out", ONE_TRY, agent=agent)
    assert len(objects) == 6
    assert cached() == objects
    assert tree("out") == written

    with Path("rec.c").open("a") as source:
        source.write("char added[3] = {1};")
    database = write_database("gcc -O2 -c rec.c")
    worse = write_start("worse.safetensors", "gcc", "flag:no-tree-dce")
    [changed] = shrink(database, "out", ONE_TRY, agent=worse)
    assert changed.bytes == first.bytes + 3
    assert choices_by_file() == {"rec.c": first.choices, "other.c": first.choices}

    before = Path("out/recipe.json").read_text()
    Path("out/recipe.json").write_text(before[:-5])
    with pytest.raises(InputError, match="would be lost"):
        shrink(database, "out")


def test_an_edited_file_gets_a_share_of_the_budget_if_the_rest_is_unchanged():
    edited = SimpleNamespace(was_searched=True, is_unchanged=False)
    unchanged = SimpleNamespace(was_searched=True, is_unchanged=True)
    new = SimpleNamespace(was_searched=False, is_unchanged=False)
    assert seconds_for([edited, new], [edited, new, unchanged], 8) == 2 + 8
    assert seconds_for([edited], [edited], 8) == 8


def test_a_build_past_the_limit_is_refused_before_anything_is_compiled(here):
    entries = [{"directory": ".", "file": f"{n}.c", "command": f"gcc -c {n}.c"} for n in range(10_001)]
    Path("compile_commands.json").write_text(json.dumps(entries))
    with pytest.raises(InputError, match="10,001 compiles, and shrink takes at most 10,000"):
        shrink("compile_commands.json", "out")


def test_a_check_finds_the_file_whose_choices_break_it(clang_start, here):
    for name in "abc":
        Path(f"{name}.c").write_text(FREESTANDING)
    flags = ["--target=thumbv7m-none-eabi", "-ffunction-sections"]
    succeed([clang(), *flags, "-Oz", "-c", "b.c", "-o", "expected.o"])
    check = 'cmp expected.o "$PASSLAB_OBJECTS/b.c.o"'
    results = shrink(["a.c", "b.c", "c.c"], "out", ONE_TRY, agent=clang_start, check=check, flags=flags, clang=CURRENT)
    assert [result.status for result in results] == ["smaller", "reverted", "smaller"]
    assert results[1].bytes == results[1].baseline_bytes == measure("out/b.c.o").size
    assert [bool(choices) for choices in choices_by_file().values()] == [True, False, True]


def test_a_check_must_pass_at_first_and_must_build_from_the_trial(clang_start, here, caplog):
    copy_sources("rec.c")
    database = write_database("CLANG -O2 -c rec.c")
    build = f"{LAUNCHER} out/recipe.json {clang()} -O2 -c rec.c"
    for check, message in (
        ("echo broken; false", "(?s)fails with -Oz alone.*broken"),
        ("echo ok", "does not build from them"),
        (f"test -f rec.o || {build}", "does not build from them"),
    ):
        with pytest.raises(PasslabError, match=message):
            shrink(database, "out", ONE_TRY, check=check)
        assert not Path("out/recipe.json").exists()
    [result] = shrink(database, "out", ONE_TRY, agent=clang_start, check=build)
    assert "ran and passed" in caplog.text
    assert measure("rec.o").size == result.bytes < size_of("CLANG -Oz -c rec.c")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_during_the_check_leaves_the_recipe_and_no_process(number, clang_start, here):
    copy_sources("rec.c")
    Path("out").mkdir()
    Path("out/recipe.json").write_text(before := '{"format": 1, "common": [], "files": []}')
    # It hangs once it is given choices.
    check = """grep -q refuses "$PASSLAB_RECIPE" && exit 1
    grep -q codegen: "$PASSLAB_RECIPE" || exit 0
    echo $$ > pid.new; mv pid.new pid; exec sleep 300"""
    options = ["--budget", ONE_TRY, "--agent", clang_start, "--check", check]
    process = start("shrink", write_database("CLANG -O2 -c rec.c"), "-o", "out", *options)
    wait_until(Path("pid").exists, 240)
    sleeper = psutil.Process(int(Path("pid").read_text()))
    process.send_signal(number)
    process.communicate()
    assert process.returncode != 0
    wait_until(lambda: not alive([sleeper]))
    assert tree("out") == {Path("out/recipe.json"): before.encode()}


def test_bad_input_is_refused(here):
    Path("a.c").write_text("int a;")
    assert "budget" in refusal(passlab("shrink", "a.c", "-o", ".", "--budget", 0))
    for inputs, options, message in (
        ("a.c", {"clang": "true"}, "not clang 15 or newer"),
        ("b.c", {}, "no such file"),
        ([], {}, "or else --record"),
        ("a.c", {"agent": "nobody"}, "unknown agent"),
        ("a.c", {"export": "absent/flags.mk"}, "does not exist"),
        ("a.c", {"export": "."}, "is a folder"),
    ):
        with pytest.raises(InputError, match=message):
            shrink(inputs, ".", **options)
    assert list(here.iterdir()) == [here / "a.c"]


def test_a_compiler_that_is_too_old_is_named(here):
    copy_sources("rec.c")
    Path("old-gcc").write_text("#!/bin/sh\ngcc \"$@\" 2>&1 | sed 's/^gcc version [0-9.]*/gcc version 9.5.0/' >&2\n")
    Path("old-gcc").chmod(0o755)
    assert run("./old-gcc -v").stderr.count("9.5.0")
    [result] = shrink(write_database("./old-gcc -Os -c rec.c"), "out")
    assert (result.status, result.note) == ("failed", "gcc 9.5.0 is too old: passlab needs 10 or newer")
