"""`passlab-cc --policy`, with the shipped policy and with weights that are written here."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from builds import LAUNCHER, clang, copy_sources, measure, needs, packed_launcher, run, size_of, succeed, words
from passlab.agents import storage
from passlab.builds.elf import read_image
from passlab.builds.footprint import footprint
from passlab.builds.liveness import Placement
from passlab.builds.plans import plan
from passlab.builds.policy.decisions import FEATURES, VERSION
from passlab.builds.policy.survey import PolicyCompile
from passlab.compilers.clang.builder import ClangBuilder
from passlab.compilers.options.builder import InBuild

COMMAND = "CLANG -Oz -c ledger.cpp"
DEPOSIT = "_ZN7Account7depositEl"
INSTANCE = "_Z7summaryIiET_RK7AccountS0_"


@pytest.fixture
def ledger(here):
    copy_sources("ledger.cpp")


@pytest.fixture(autouse=True)
def temporary_folder(tmp_path, monkeypatch):
    """The launcher marks there what it has said, so no test can silence another."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def launch(command, policy="--policy", **variables):
    return run([LAUNCHER, policy, *words(command)], **variables)


def built(command, policy="--policy", output="ledger.o", said="", **variables):
    done = launch(command, policy, **variables)
    assert done.returncode == 0, done.stderr
    assert said in done.stderr if said else not done.stderr, done.stderr
    return Path(output).read_bytes()


def plain(command):
    succeed(f"{command} -o plain.o")
    return Path("plain.o").read_bytes()


def policy_that_switches(*features, inputs=FEATURES, agent="lm-ma-es"):
    """The launcher's argument for a policy that switches the decisions which have any of the features."""
    layer = np.zeros((len(inputs) + 1, 2), np.float32)
    layer[[FEATURES.index(feature) for feature in features], 1] = 1
    facts = {"toolchain": f"decisions-{VERSION}", "agent": {"name": agent}}
    storage.save(Path("own.safetensors"), {"layer0": layer}, facts)
    return "--policy=own.safetensors"


def test_the_program_is_smaller_does_the_same_and_is_the_same_every_time(ledger):
    first = built(COMMAND, PYTHONHASHSEED="1")
    assert read_image(first).size < 0.95 * read_image(plain(COMMAND)).size
    assert built(COMMAND, PYTHONHASHSEED="2") == first
    for name in ("ledger", "plain"):
        succeed(f"CLANG {name}.o -o {name}")
    assert succeed("./ledger").stdout == succeed("./plain").stdout != ""


def test_it_keeps_diagnostics_debug_info_dependencies_and_status(ledger):
    Path("a.h").write_text("#warning careful\n")
    command = f"{COMMAND} -g -MD -include a.h"
    own = succeed(command)
    dependencies = Path("ledger.d").read_text()
    Path("ledger.d").unlink()
    ours = launch(command)
    assert (ours.returncode, ours.stderr, Path("ledger.d").read_text()) == (0, own.stderr, dependencies)
    assert measure("ledger.o").debug
    assert measure("ledger.o").size == read_image(built(COMMAND)).size
    failed = launch(f"{command} -Werror")
    assert (failed.returncode, failed.stderr.count("error: ")) == (1, 1)


def test_a_command_that_cannot_write_its_ir_gives_the_same_object(ledger):
    expected = built(COMMAND)
    copy_sources("rec.c")
    assert built(f"env A=b {COMMAND} rec.c") == expected
    assert b"ir-dump" not in built(f"{COMMAND} -frecord-command-line")


def test_a_source_that_cannot_be_read_again_keeps_its_code(here):
    source = 'int puts(const char *);\n__attribute__((constructor)) static void greet(void) { puts("hello"); }\n'
    command = [LAUNCHER, "--policy", *words("env A=b CLANG -Oz -x c -c - -o piped.o")]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
    assert "compiled again" in done.stderr
    assert "greet" in measure("piped.o").symbols


def test_the_user_still_gets_the_dumps_that_they_ask_for(ledger):
    command = f"{COMMAND} -mllvm -print-after=globalopt"
    assert launch(command).stderr == succeed(command).stderr != ""


def test_a_strict_build_leaves_no_object_that_the_policy_could_not_be_applied_to(ledger):
    done = launch(f"{COMMAND} --target=wasm32", PASSLAB_STRICT="1")
    assert (done.returncode, "not ELF" in done.stderr, Path("ledger.o").exists()) == (1, True, False)


@pytest.fixture
def chain(here):
    """The command for a file in which inlining every function would make 2 ** 12 copies of the first."""
    links = (f"static void f{n + 1}(void) {{ f{n}(); f{n}(); }}\n" for n in range(12))
    Path("chain.c").write_text(f"void f0(void);\n{''.join(links)}void top(void) {{ f12(); f12(); }}\n")
    return "CLANG -Oz -c chain.c"


def test_a_chain_of_inlined_functions_does_not_multiply(chain):
    assert read_image(built(chain, policy_that_switches("inline"), "chain.o")).size < size_of(chain)


def test_the_advice_for_shrink_does_not_multiply_a_chain(chain):
    [compile] = plan(words(chain)).compiles
    builder = ClangBuilder(compile.front_end(), compile, (), InBuild(compile, compile.build(()).object, Placement()))
    inlined = builder.advice().about_functions
    assert inlined
    assert builder.cost(inlined) < builder.cost(())


@needs("ld.lld-19")
@pytest.mark.parametrize("flags", ["-fexceptions", "-fno-exceptions"])
def test_the_footprint_of_a_thumb_object_is_what_the_linker_keeps(flags, ledger):
    image = read_image(plain(f"{COMMAND} --target=thumbv7em-none-eabi -ffunction-sections {flags}"))
    succeed("ld.lld-19 --unresolved-symbols=ignore-all --entry=0 plain.o -o image")
    index = measure("image").sections[".ARM.exidx"]
    rest = sum(size for name, size in measure("plain.o").sections.items() if "exidx" not in name)
    # The linker ends the index with an entry of its own, and a first entry has none before it to repeat.
    assert footprint(image) - rest == index - (8 if flags == "-fexceptions" else 16)
    assert footprint(image) < image.size


def test_it_applies_with_the_systems_assembler(ledger):
    command = f"{COMMAND} -fno-integrated-as"
    assert read_image(built(command)).size < 0.95 * size_of(command)


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("g++ -Os -c ledger.cpp", "this is gcc"),
        ("CLANG -O2 -c ledger.cpp", "the command has -O2"),
        (f"{COMMAND} -flto", "with -flto"),
        (f"{COMMAND} -fsanitize=undefined", "has a sanitiser"),
        ("./old -Oz -c ledger.cpp", "this is clang 16"),
        ("./other -Oz -c ledger.cpp", "neither clang nor GCC"),
    ],
)
def test_a_command_that_it_is_not_for_runs_as_it_is_and_that_is_said_once(command, reason, ledger, tmp_path):
    for name, edit in (("old", "s/version [0-9]*/version 16/"), ("other", "/version/d")):
        Path(name).write_text(f'#!/bin/sh\n"{clang()}" "$@" 2>&1 | sed "{edit}" >&2\n')
        Path(name).chmod(0o755)
    assert built(command, said=reason) == plain(command)
    # A notice lapses after a minute. This one is dated a year ahead, so that the machine's speed does not matter.
    [marker] = tmp_path.glob("passlab-cc-*")
    os.utime(marker, (0, marker.stat().st_mtime + 365 * 86400))
    assert built(command) == Path("plain.o").read_bytes()
    Path("ledger.o").unlink()
    strict = launch(command, PASSLAB_STRICT="1")
    assert (strict.returncode, reason in strict.stderr, Path("ledger.o").exists()) == (1, True, False)


def test_commands_that_make_no_object_pass_through(ledger):
    assert launch("CLANG -Oz -E ledger.cpp").stdout == succeed("CLANG -Oz -E ledger.cpp").stdout
    built(COMMAND)
    built("CLANG ledger.o -o ledger", output="ledger", PASSLAB_STRICT="1")
    Path("ledger.o").write_bytes(b"stale")
    assert built(f"{COMMAND} -###", said="-cc1") == b"stale"


@needs("clang-19")
@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "thumbv7em-none-eabi"])
def test_an_older_clang_gets_the_options_that_it_has(target, ledger):
    command = f"clang-19 --target={target} -Oz -c ledger.cpp"
    assert read_image(built(command, policy_that_switches("inline"))).size < size_of(command)


@needs("ccache")
def test_ccache_stores_the_object_of_each_policy(ledger, here):
    variables = {"CCACHE_DIR": str(here / "cache")}
    expected = built(COMMAND)
    assert [built(f"ccache {COMMAND}", **variables) for _ in range(2)] == [expected] * 2
    statistics = dict(line.split("\t") for line in succeed("ccache --print-stats", **variables).stdout.splitlines())
    assert int(statistics["direct_cache_hit"]) + int(statistics["preprocessed_cache_hit"]) == 1
    assert built(f"ccache {COMMAND}", policy_that_switches(), **variables) != expected
    succeed(f"ccache {COMMAND}", **variables)
    assert Path("ledger.o").read_bytes() == plain(COMMAND)


def test_the_packed_launcher_has_the_policy_and_needs_only_the_standard_library(ledger, here):
    expected = built(COMMAND)
    Path("ledger.o").unlink()
    succeed([*packed_launcher(here), "--policy", *words(COMMAND)])
    assert Path("ledger.o").read_bytes() == expected


def test_an_inline_function_may_go_and_an_explicit_instance_may_not(ledger):
    built(COMMAND, policy_that_switches("inline"))
    assert {DEPOSIT, INSTANCE} <= read_image(plain(COMMAND)).exported
    assert {DEPOSIT, INSTANCE} & measure("ledger.o").exported == {INSTANCE}

    survey = PolicyCompile.of(plan(words(COMMAND)).compiles[0]).survey()
    Path("ledger.cpp").write_text(Path("ledger.cpp").read_text().replace("template int summary", "// "))
    without_instance = built(COMMAND, policy_that_switches("inline"))
    assert f"remove the symbol {INSTANCE}" in survey.fault(read_image(without_instance))


def test_files_that_share_inline_functions_link_whichever_of_them_the_policy_built(here):
    copy_sources("tally.h", "tally_main.cpp", "tally_part.cpp")
    for name in ("main", "part"):
        command = f"CLANG -Oz -fPIC -fno-rtti -c tally_{name}.cpp -o"
        succeed(f"{command} {name}-plain.o")
        built(f"{command} {name}-policy.o", policy_that_switches("inline", "frame"), f"{name}-policy.o")
        assert measure(f"{name}-plain.o").exported - measure(f"{name}-policy.o").exported
    succeed("CLANG -shared part-policy.o -o part.so")
    succeed("ar rc part.a part-policy.o")
    for inputs in (
        "main-plain.o part-policy.o",
        "part-plain.o main-policy.o",
        "main-policy.o part.a",
        "main-policy.o ./part.so",
    ):
        succeed(f"CLANG {inputs} -o tally")
        assert succeed("./tally").stdout == "3 calls, one address, 30\n"


def test_a_file_whose_inlining_needs_a_new_symbol_still_gets_the_other_choices(here):
    """Once `take` is inlined, LLVM joins malloc and memset into calloc."""
    copy_sources("rec.c")
    with Path("rec.c").open("a") as file:
        file.write("""
            __attribute__((noreturn)) void fail(const char *, long, long, long);
            static void *take(long size) {
              void *block = __builtin_malloc(size);
              if (!block) fail("no memory", size, size * size, size / 7);
              return block;
            }
            void *raw(long size) { return take(size); }
            void *zeroed(long size) { return __builtin_memset(take(size), 0, size); }
        """)
    command = "CLANG -Oz -c rec.c"
    compile = PolicyCompile.of(plan(words(command)).compiles[0])
    survey = compile.survey()
    assert "calloc" in survey.fault(read_image(compile.rebuild(survey, ("inline:take",))))
    image = read_image(built(command, policy_that_switches("inline"), "rec.o"))
    assert image.size < survey.image.size
    assert "take" in image.functions


def test_an_object_that_breaks_a_promise_is_not_used(here):
    copy_sources("flash.c")
    with Path("flash.c").open("a") as file:
        file.writelines(f"RAMFUNC void f{n}(struct flash *f) {{ f->cmd = {n}; unlock(f); }}\n" for n in range(12))
    command = "CLANG -Oz -c flash.c"
    kept = built(command, policy_that_switches(), "flash.o", said="gains a reference to OUTLINED_FUNCTION")
    assert kept == plain(command)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("missing", "there is no policy"),
        ("cut", "not a whole file"),
        ("text", "not a whole file"),
        ("toolchain", "it is for llvm-10"),
        ("inputs", "another observation"),
        ("cost model", "it is the cost model"),
    ],
)
def test_a_policy_that_cannot_be_used_is_an_error(fault, cause, ledger):
    argument = policy_that_switches()
    path = Path("own.safetensors")
    if fault == "missing":
        path.unlink()
    elif fault == "toolchain":
        shutil.copy(storage.shipped("lm-ma-es"), path)
    elif fault == "inputs":
        policy_that_switches(inputs=FEATURES[1:])
    elif fault == "cost model":
        policy_that_switches(agent="o4-decision-cost")
    else:
        path.write_bytes(path.read_bytes()[:-9] if fault == "cut" else b"weights\n")
    done = launch(COMMAND, argument)
    assert (done.returncode, len(done.stderr.splitlines()), cause in done.stderr) == (2, 1, True), done.stderr
