"""`passlab shrink` and `passlab-cc`, with the pinned clang."""

import json
import shlex
import shutil
import subprocess
import sys
from importlib import resources
from pathlib import Path
from types import SimpleNamespace

import pytest
from elftools.elf.elffile import ELFFile

from commands import passlab, records, refusal
from passlab.api import shrink
from passlab.builds import recipes
from passlab.builds.elf import read_image
from passlab.compilers.clang.installation import CURRENT, VERSION, path_of
from passlab.tracking.store import connect

LAUNCHER = str(Path(sys.executable).with_name("passlab-cc"))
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


def run(*command, cwd=None):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd, check=False)


def measure(path):
    """By another reader than passlab's."""
    with Path(path).open("rb") as file:
        elf = ELFFile(file)
        sections = {
            s.name: s["sh_size"] for s in elf.iter_sections() if s["sh_flags"] & 2 and s["sh_type"] != "SHT_NOBITS"
        }
        symbols = elf.get_section_by_name(".symtab").iter_symbols()
        exported = {s.name for s in symbols if s["st_info"]["bind"] != "STB_LOCAL" and s["st_shndx"] != "SHN_UNDEF"}
        size = sum(s["sh_size"] for s in elf.iter_sections() if s.name in sections)
        return SimpleNamespace(
            size=size, sections=sections, exported=exported, machine=elf["e_machine"], debug=elf.has_dwarf_info(True)
        )


def tree(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def clang():
    return path_of(CURRENT)


@pytest.fixture(scope="module")
def project(tmp_path_factory, clang):
    root = tmp_path_factory.mktemp("my projé")
    (root / "build").mkdir()
    (root / "src").mkdir()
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
        ("flow.c", f"ccache {clang} @flags.rsp -O2 -MD -MF flow.d -o flow.o"),
        ("throw.cpp", f"{clang}++ -Wall -std=c++17 -o throw.o"),
        ("bare.c", f"{clang} --target=thumbv7m-none-eabi -ffunction-sections -o thumb.o"),
        ("bare.c", f"{clang} -target riscv32-unknown-elf -march=rv32imc -o riscv.o"),
        *((name, clang) for name in ("bad.c", "start.S", "none.c")),
    ]
    entries = [
        {"directory": str(root / "build"), "file": f"../src/{f}", "command": f"{c} -c ../src/{f}"} for f, c in commands
    ]
    (root / "build/compile_commands.json").write_text(json.dumps(entries))
    before, output = tree(root), tmp_path_factory.mktemp("shrunk")
    done = passlab("shrink", root / "build/compile_commands.json", "--budget", 2, "-o", output, "--json")
    assert tree(root) == before
    words = [shlex.split(entry["command"].removeprefix("ccache ")) for entry in entries]
    return SimpleNamespace(
        build=root / "build", output=output, results=records(done, 1), errors=done.stderr, commands=words
    )


def test_each_object_is_smaller_than_its_own_command_makes_it_at_oz(project, tmp_path):
    machines = []
    for result, command in zip(project.results[:4], project.commands, strict=False):
        assert run(*command, "-Oz", "-o", tmp_path / "oz.o", cwd=project.build).returncode == 0
        ours, theirs = measure(result["object"]), measure(tmp_path / "oz.o")
        assert (result["baseline_bytes"], result["bytes"]) == (theirs.size, ours.size)
        assert ours.size <= theirs.size
        assert ours.exported >= theirs.exported
        assert (".eh_frame" in ours.sections, ours.debug) == (".eh_frame" in theirs.sections, theirs.debug)
        assert read_image(Path(result["object"]).read_bytes()).exported == ours.exported
        machines.append(ours.machine)
    assert machines == ["EM_X86_64", "EM_X86_64", "EM_ARM", "EM_RISCV"]
    assert [project.results[n]["status"] for n in (0, 2)] == ["smaller"] * 2  # by their first try, on any machine


def test_the_programs_still_work(project, clang, tmp_path):
    for result, output in zip(project.results, ("", "3 2 1 caught 3"), strict=False):
        assert run(f"{clang}++", result["object"], "-o", tmp_path / "program").returncode == 0
        done = run(tmp_path / "program")
        assert (done.returncode, output in done.stdout) == (0, True)
    assert "__stack_chk_fail" in read_image(Path(project.results[0]["object"]).read_bytes()).needed


def test_a_file_that_does_not_compile_is_reported_and_the_rest_go_on(project):
    bad, empty = project.results[4:]
    assert (bad["status"], bad["object"], empty["status"], empty["bytes"]) == ("failed", None, "same", 0)
    assert "bad.c:1:18: error: expected expression" in project.errors
    assert "start.S: skipped" in project.errors


def test_the_savings_are_in_mlflow(project):
    [recorded] = connect().search_runs(["1"], "attributes.run_name = 'shrink'", order_by=["start_time"], max_results=1)
    assert recorded.data.metrics["bytes"] == sum(result["bytes"] or 0 for result in project.results)
    assert recorded.data.tags["toolchain"] == f"clang-{VERSION}"


def test_the_launcher_makes_the_same_objects_in_a_moved_tree(project, tmp_path):
    build = shutil.copytree(project.build.parent, tmp_path / "moved") / "build"
    for result, command in zip(project.results[:4], project.commands, strict=False):
        done = run(LAUNCHER, project.output / recipes.NAME, *command, cwd=build)
        made = build / command[command.index("-o") + 1]
        assert (done.returncode, measure(made).size) == (0, result["bytes"])
        assert measure(made).debug or made.read_bytes() == Path(result["object"]).read_bytes()


@pytest.mark.parametrize(
    "choices", ["codegen:riscv-min-jump-table-entries=12", "inline:step pass:function(lower-switch)"]
)
def test_the_launcher_keeps_diagnostics_debug_info_dependencies_and_status(choices, clang, tmp_path):
    (tmp_path / "a.h").write_text("#warning careful\n")
    (tmp_path / "a.c").write_text('#include "a.h"\n' + FREESTANDING)
    entry = {"file": "a.c", "clang": VERSION, "target": "riscv64-unknown-unknown-elf", "flags": "", "choices": choices}
    (recipe := tmp_path / "recipe.json").write_text(recipes.dumps([entry]))
    command = [clang, "--target=riscv64-unknown-elf", "-g", "-MD", "-c", "a.c"]
    plain = run(*command, "-Oz", cwd=tmp_path), (tmp_path / "a.d").read_text(), measure(tmp_path / "a.o")
    (tmp_path / "a.d").unlink()
    ours = run(LAUNCHER, recipe, *command, cwd=tmp_path), (tmp_path / "a.d").read_text(), measure(tmp_path / "a.o")
    assert (ours[0].returncode, ours[0].stderr, ours[1], ours[2].debug) == (0, plain[0].stderr, plain[1], True)
    assert "careful" in ours[0].stderr
    assert ours[2].size < plain[2].size
    failed = run(LAUNCHER, recipe, *command, "-Werror", cwd=tmp_path)
    assert (failed.returncode, failed.stderr.count("error: careful")) == (1, 1)


def test_the_launcher_leaves_alone_what_the_recipe_does_not_cover(project, clang, tmp_path):
    (other := tmp_path / "cc").write_text('#!/bin/sh\necho "$@"\nexit 7\n')
    other.chmod(0o755)
    recipe, source = project.output / recipes.NAME, project.build / "../src/flow.c"
    done = run(LAUNCHER, recipe, other, "-O2", "-c", source)
    assert (done.returncode, done.stdout) == (7, f"-O2 -c {source}\n")
    shutil.copy(source, tmp_path / "new.c")
    for front, name in (((), "plain.o"), ((LAUNCHER, recipe), "ours.o")):
        run(*front, clang, "-O2", "-c", "new.c", "-o", name, cwd=tmp_path)
    assert (tmp_path / "ours.o").read_bytes() == (tmp_path / "plain.o").read_bytes()
    missing = run(LAUNCHER, "absent.json", clang, "-c", "new.c", cwd=tmp_path)
    assert (missing.returncode, "cannot read the recipe" in missing.stderr) == (2, True)
    imports = run(sys.executable, "-X", "importtime", LAUNCHER, recipe, other, "-c", "new.c").stderr
    assert not any(name in imports for name in ("numpy", "pydantic", "typer", "subprocess"))


def test_cmake_builds_through_the_launcher(clang, tmp_path):
    if not shutil.which("cmake"):
        pytest.skip("needs CMake")
    shutil.copy(CORPUS / "dinic_flow.c", tmp_path / "flow.c")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(flow flow.c)\n"
    )
    configure = "cmake", "-S.", "-Bbuild", f"-DCMAKE_C_COMPILER={clang}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
    assert run(*configure, cwd=tmp_path).returncode == 0
    [result] = shrink(tmp_path / "build", tmp_path / "out", 1)
    run(*configure, f"-DCMAKE_C_COMPILER_LAUNCHER={LAUNCHER};{tmp_path / 'out' / recipes.NAME}", cwd=tmp_path)
    assert run("cmake", "--build", "build", cwd=tmp_path).returncode == run(tmp_path / "build/flow").returncode == 0
    assert measure(tmp_path / "build/CMakeFiles/flow.dir/flow.c.o").size == result.bytes < result.baseline_bytes


def test_a_check_finds_the_file_whose_choices_break_it(clang, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        Path(f"{name}.c").write_text(FREESTANDING)
    flags = ["--target=thumbv7m-none-eabi", "-ffunction-sections"]
    run(clang, *flags, "-Oz", "-c", "b.c", "-o", "expected.o")
    inputs, options = ["a.c", "b.c", "c.c"], {"flags": flags, "clang": CURRENT}
    results = shrink(inputs, "out", 0.01, check='cmp expected.o "$PASSLAB_OBJECTS/b.c.o"', **options)
    assert [result.status for result in results] == ["smaller", "reverted", "smaller"]
    assert results[1].bytes == results[1].baseline_bytes == measure("out/b.c.o").size
    assert [bool(recipes.for_file("out/recipe.json", f"/x/{name}")[0]["choices"]) for name in inputs] == [
        True,
        False,
        True,
    ]
    recipe = Path("out/recipe.json").read_text()
    done = passlab("shrink", "a.c", "-o", "out", "--check", "echo broken; false")
    assert (done.returncode, "fails with -Oz alone" in done.stderr, "broken" in done.stderr) == (1, True, True)
    assert Path("out/recipe.json").read_text() == recipe


def test_bad_input_is_refused(tmp_path):
    (source := tmp_path / "a.c").write_text("int a;")
    assert "not clang 15 or newer" in refusal(
        passlab("shrink", source, "-o", tmp_path, "--clang", shutil.which("true"))
    )
    assert "budget" in refusal(passlab("shrink", source, "-o", tmp_path, "--budget", 0))
    assert "no such file" in refusal(passlab("shrink", tmp_path / "b.c", "-o", tmp_path))
    assert list(tmp_path.iterdir()) == [source]
