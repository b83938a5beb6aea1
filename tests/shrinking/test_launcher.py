"""`passlab-cc`, with recipes that are written here."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from builds import (
    GOOD_CHOICES,
    LAUNCHER,
    clang,
    copy_sources,
    launch,
    measure,
    needs,
    packed_launcher,
    run,
    size_of,
    succeed,
    words,
    write_recipe,
)
from passlab.builds.recipes import Recipe
from passlab.compilers.llvm22.installation import VERSION

COMMAND = "CLANG -O2 -c rec.c"


@pytest.fixture
def rec(here):
    """A project of one file, with its recipe."""
    copy_sources("rec.c")
    write_recipe(COMMAND, GOOD_CHOICES)


def launched_size(command, output="rec.o", said="", **options):
    done = launch(command, **options)
    assert done.returncode == 0, done.stderr
    assert said in done.stderr if said else not done.stderr, done.stderr
    return measure(output).size


def write_format_1(file, choices, target="x86_64-unknown-linux-gnu"):
    entry = {"file": file, "clang": VERSION, "target": target, "flags": "0", "choices": choices}
    Path("recipe.json").write_text(json.dumps({"format": 1, "common": ["codegen:disable-lsr"], "files": [entry]}))


@pytest.mark.parametrize(("compiler", "choices"), [("CLANG", GOOD_CHOICES), ("gcc", "level:z")])
def test_it_keeps_diagnostics_debug_info_dependencies_and_status(compiler, choices, here):
    copy_sources("rec.c")
    Path("a.h").write_text("#warning careful\n")
    command = f"{compiler} -O2 -g -MD -include a.h -c rec.c"
    write_recipe(command, choices)
    plain = succeed(command)
    dependencies = Path("rec.d").read_text()
    Path("rec.d").unlink()
    ours = launch(command)
    assert (ours.returncode, ours.stderr, Path("rec.d").read_text()) == (0, plain.stderr, dependencies)
    assert measure("rec.o").debug
    assert measure("rec.o").size < size_of(f"{command} {'-Os' if compiler == 'gcc' else '-Oz'}")
    failed = launch(f"{command} -Werror")
    assert (failed.returncode, failed.stderr.count("error: ")) == (1, 1)


@pytest.mark.parametrize(
    "options",
    [
        "@long.rsp",
        "-fno-integrated-as",
        "-Iassets -include logo.h",
        "-include-pch made.pch",
        "-include pre.h",
        "--imacros pre.h --language c",
    ],
)
def test_the_command_keeps_its_meaning_and_its_saving(options, rec):
    Path("long.rsp").write_text("-DTABLE=" + "123456," * 20_000)
    Path("assets").mkdir()
    Path("assets/logo.bin").write_bytes(b"LOGO")
    Path("logo.h").write_text(r'__asm__(".pushsection .rodata\n.incbin \"logo.bin\"\n.popsection");')
    Path("pre.h").write_text("#define rec_sum renamed\n")
    has_header = "pre.h" in options or "pch" in options
    if has_header:
        succeed("CLANG -O2 -x c-header pre.h -o made.pch")
        shutil.copy("made.pch", "pre.h.pch")
    command = f"CLANG -O2 {options} -c rec.c"
    assert launched_size(command) < size_of(f"{COMMAND if has_header else command} -Oz")
    assert ("renamed" in measure("rec.o").exported) == has_header


def test_a_file_beside_the_object_describes_the_final_object(rec):
    succeed(f"{COMMAND} -fstack-usage -Oz -mllvm -disable-lsr -mllvm -enable-pre=false")
    expected = Path("rec.su").read_text()
    write_recipe(COMMAND, "codegen:disable-lsr opt:enable-pre=false")
    launched_size(f"{COMMAND} -fstack-usage")
    assert Path("rec.su").read_text() == expected


def test_a_warning_that_only_the_size_level_gives_does_not_fail_the_build(here):
    copy_sources("scale.c")
    command = "CLANG -O2 -Werror -c scale.c"
    assert run(f"{command} -Oz").returncode == 1
    write_recipe(command, "")
    assert launched_size(command, "scale.o") < size_of(command)


@pytest.mark.parametrize(
    ("source", "options", "choices", "reason"),
    [
        ("rec.c", "-O2", "codegen:no-such-option", "your own command's object is kept"),
        ("flash.c", "-Os", "codegen:enable-machine-outliner", "gains a reference to OUTLINED_FUNCTION"),
        ("rec.c", "-Oz", "opt:inline-threshold=-1000 codegen:regalloc=basic opt:opt-disable=sroa", "bytes more"),
    ],
)
def test_the_users_own_object_is_the_result_when_the_recipe_fails(source, options, choices, reason, here):
    copy_sources(source)
    command = f"CLANG {options} -c {source}"
    write_format_1(source, choices)
    assert launched_size(f"{command} -o a.o", "a.o", reason) == size_of(command)
    strict = launch(f"{command} -o a.o", PASSLAB_STRICT="1")
    assert (strict.returncode, reason in strict.stderr, Path("a.o").exists()) == (1, True, False)


def test_a_symbol_that_the_choices_remove_is_named_with_the_fix(here):
    body = "p[1] = p[2] * 7 + p[3] / p[4];" * 20
    Path("a.cpp").write_text(f"inline void big(volatile int *p) {{ {body} }}\nvoid f(int *p) {{ big(p); }}")
    write_recipe("CLANG -Oz -c a.cpp", "inline:_Z3bigPVi")
    said = "remove the symbol _Z3bigPVi, which the plain object defines. Run `passlab shrink` again"
    assert launched_size("CLANG -Oz -c a.cpp", "a.o", said) == size_of("CLANG -Oz -c a.cpp")


def test_an_old_recipe_still_builds_without_its_unsafe_choices(here):
    copy_sources("rec.c", "ram.c", "steps.c")
    write_format_1("rec.c", "common opt:enable-gvn-hoist")
    assert launched_size(COMMAND, said="enable-gvn-hoist") == size_of("CLANG -Oz -mllvm -disable-lsr -c rec.c")
    assert launched_size("CLANG -O0 -g -c rec.c", said="not applied to -O0") == size_of("CLANG -O0 -c rec.c")

    write_format_1("ram.c", "noinline:flash_wait", "thumbv7m-unknown-none-eabi")
    launch("CLANG --target=thumbv7m-none-eabi -Os -c ram.c")
    assert measure("ram.o").sections.get(".text", 0) == 0

    write_format_1("steps.c", "codegen:enable-machine-outliner")
    launched_size("CLANG -O2 -fcf-protection=full -c steps.c", "steps.o", "does not suit this command")
    assert Path("steps.o").read_bytes().count(b"\xf3\x0f\x1e\xfa") == 5


def test_only_the_file_at_that_path_from_the_root_is_covered(rec, here, tmp_path):
    own = size_of(COMMAND)
    for folder in (here / "boot", tmp_path / "neighbour"):
        folder.mkdir()
        copy_sources("rec.c", to=folder)
        assert launched_size(f"CLANG -O2 -c {folder}/rec.c") == own
    moved = here.rename(tmp_path / "moved")
    assert launched_size(COMMAND, moved / "rec.o", recipe=moved / "recipe.json", cwd=moved) < own
    (tmp_path / "elsewhere/recipes").mkdir(parents=True)
    recipe = (moved / "recipe.json").rename(tmp_path / "elsewhere/recipes/recipe.json")
    assert launched_size(COMMAND, moved / "rec.o", recipe=recipe, cwd=moved) < own
    assert launched_size("CLANG -O2 -c boot/rec.c", moved / "rec.o", recipe=recipe, cwd=moved) == own


def test_another_level_or_major_version_gets_the_plain_command_and_is_said_once(rec):
    debug = "CLANG -O0 -g -c rec.c"
    assert launched_size(debug, said="the recipe is for -O2") == launched_size(debug) == size_of(debug)
    write_recipe(COMMAND, GOOD_CHOICES, clang="21.1.0")
    assert launched_size(COMMAND, said="the recipe is for clang 21.1.0") == size_of(COMMAND)
    assert launch(COMMAND, PASSLAB_STRICT="1").returncode == 1
    write_recipe(COMMAND, GOOD_CHOICES, clang="22.1.9")
    assert launched_size(COMMAND, PASSLAB_STRICT="1") < size_of(f"{COMMAND} -Oz")


def test_without_opt_the_other_choices_apply(rec, here):
    prefix = Path(clang()).resolve().parents[1]
    (here / "bin").mkdir()
    (here / "lib").symlink_to(prefix / "lib")
    shutil.copy(clang(), here / "bin/clang")
    command = f"{here}/bin/clang --target=x86_64-linux-gnu -O2 -c rec.c"
    assert launched_size(command, said="there is no opt") < size_of(f"{COMMAND} -Oz")


def test_a_command_that_also_links_gets_the_saving(rec):
    Path("other.c").write_text("int other(void) { return 1; }")
    command = "CLANG -O2 -shared -fPIC -x c rec.c other.c"
    assert launched_size(f"{command} -o rec.so", "rec.so") < size_of(f"{command} -Oz")
    assert {"rec_sum", "other"} <= measure("rec.so").exported


@needs("ccache", "cmake")
@pytest.mark.parametrize("wrapped", ["cmake -E env A=b ccache CLANG", "links/clang"])
def test_ccache_caches_what_the_recipe_builds(wrapped, rec, here):
    (here / "links").mkdir()
    (here / "links/clang").symlink_to(shutil.which("ccache"))
    variables = {"CCACHE_DIR": str(here / "cache"), "CCACHE_PATH": str(Path(clang()).parent)}
    direct = launched_size(COMMAND)
    for _ in range(2):
        Path("rec.o").unlink()
        assert launched_size(f"{wrapped} -O2 -c rec.c", **variables) == direct
    statistics = dict(line.split("\t") for line in succeed("ccache --print-stats", **variables).stdout.splitlines())
    assert int(statistics["direct_cache_hit"]) + int(statistics["preprocessed_cache_hit"]) == 1
    write_recipe(COMMAND, "own")
    assert launched_size(f"{wrapped} -O2 -c rec.c", **variables) == size_of(COMMAND)


def test_what_the_recipe_does_not_name_is_run_as_it_is_and_quickly(rec):
    Path("cc").write_text('#!/bin/sh\necho "$@"\nexit 7\n')
    Path("cc").chmod(0o755)
    done = run([sys.executable, "-X", "importtime", LAUNCHER, "recipe.json", "./cc", "-O2", "-c", "new.c"])
    assert (done.returncode, done.stdout) == (7, "-O2 -c new.c\n")
    assert not any(name in done.stderr for name in ("numpy", "pydantic", "typer", "subprocess"))


@pytest.mark.parametrize("text", [None, "", '{"format": 2, "common": [], "files": [{"file": 3}]}', '{"format": 9}'])
def test_a_recipe_that_cannot_be_read_is_an_error(text, here):
    if text is not None:
        Path("recipe.json").write_text(text)
    done = launch(COMMAND)
    assert (done.returncode, len(done.stderr.splitlines()), "recipe.json" in done.stderr) == (2, 1, True)


def test_the_packed_launcher_needs_only_the_standard_library(rec, here):
    expected = launched_size(COMMAND)
    Path("rec.o").unlink()
    succeed([*packed_launcher(here), "recipe.json", *words(COMMAND)])
    assert measure("rec.o").size == expected


def test_a_recipe_reads_back_what_was_written(here):
    sets = [("a:1", "b:2", "c:3", "pass:x"), ("a:1", "b:2", "c:3"), ("a:1", "b:2", "d:4"), ("own",), ()]
    entries = [{"file": f"{n}.c", "gcc": "12.2.0", "choices": " ".join(choices)} for n, choices in enumerate(sets)]
    Path("recipe.json").write_text(Recipe(entries, root=str(here)).dumps("."))
    recipe = Recipe.read("recipe.json")
    assert recipe.common == ["a:1", "b:2"]
    assert [recipe.choices_of(entry) for entry in recipe.files] == sets
