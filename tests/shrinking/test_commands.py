"""What a command means, and the databases that hold commands."""

import json
import shlex
from pathlib import Path

import pytest

from builds import copy_sources, tree, words
from passlab.apps.shrink.database import read_units
from passlab.builds.choices import combined, toggled
from passlab.builds.commands import expand, split_wrappers
from passlab.builds.plans import plan
from passlab.builds.tools import CompileError
from passlab.errors import InputError


@pytest.mark.parametrize(
    ("wrappers", "compiler"),
    [
        ("", "cc"),
        ("ccache", "clang++-17"),
        ("/opt/bin/passlab-cc /a/recipe.json ccache", "clang"),
        ("env A=b", "my-compiler"),
        ("cmake -E env CC=/usr/bin/gcc /usr/bin/ccache", "/usr/bin/clang-19"),
        ("sccache", "arm-none-eabi-gcc"),
    ],
)
@pytest.mark.parametrize("rest", ["-c a.c", "a.c -c", "@flags.rsp"])
def test_wrappers_are_told_from_the_compiler(wrappers, compiler, rest):
    assert split_wrappers(f"{wrappers} {compiler} {rest}".split()) == (wrappers.split(), [compiler, *rest.split()])


@pytest.mark.parametrize(
    "command",
    [
        "CLANG -MD -MT a.o -MF a.d -Wp,-MMD,b.d -save-temps=obj -MJ a.json -ftime-trace -fstack-usage",
        "CLANG -g -gsplit-dwarf --coverage -fsave-optimization-record",
        "CLANG --imacros macros.h --language c -fno-integrated-as",
        "gcc -MMD -MP -MF a.d -pipe -fstack-usage -Wa,-adhln=a.lst -fdump-tree-all --imacros macros.h",
        "gcc -g -gsplit-dwarf --coverage -save-temps -specs empty.specs --language c",
    ],
)
def test_a_plan_finds_the_source_and_its_builds_write_nothing(command, here):
    copy_sources("rec.c")
    Path("macros.h").write_text("#define rec_sum renamed")
    Path("empty.specs").write_text("")
    before = tree(here)
    asked = plan(words(f"{command} -O2 -c rec.c --output=a.o"))
    [own] = asked.compiles
    assert (own.source, own.output, own.level, own.obstacle) == ("rec.c", "a.o", "-O2", "")
    [sized] = asked.for_size().compiles
    for built in (own.build(()).object, sized.back_end(sized.front_end(), ())):
        assert (b"renamed" in built) == ("macros.h" in command)
    assert tree(here) == before


@pytest.mark.parametrize("compiler", ["CLANG", "gcc"])
@pytest.mark.parametrize(
    ("options", "obstacle"),
    [
        ("-x c++ -c", ""),
        ("-x assembler-with-cpp -c", "not C or C++"),
        ("-x c++-header -c", "no"),
        ("-E", "no object"),
        ("-S", "no object"),
        ("-Ofast -c", "arithmetic"),
    ],
)
def test_only_c_and_cxx_objects_take_choices(compiler, options, obstacle, here):
    copy_sources("rec.c")
    found = plan(words(f"{compiler} {options} rec.c")).compiles[0].obstacle
    assert obstacle in found
    assert bool(found) == bool(obstacle)


def test_the_target_may_come_from_a_config_file(here):
    copy_sources("rec.c")
    Path("board.cfg").write_text("--target=thumbv7m-none-eabi")
    assert plan(words("CLANG --config=./board.cfg -c rec.c")).compiles[0].target.startswith("thumbv7m")


def test_another_program_is_refused():
    with pytest.raises(CompileError, match="neither clang nor GCC"):
        plan(["true", "-c", "a.c"])


def test_a_choice_never_overrides_the_users_own_option(here):
    copy_sources("rec.c")
    [own] = plan(words("gcc -fjump-tables --param max-hoist-depth=9 -c rec.c")).compiles
    assert own.usable(("flag:no-jump-tables", "param:max-hoist-depth=2", "flag:no-gcse")) == ("flag:no-gcse",)


def test_a_later_value_replaces_an_earlier_and_passes_keep_their_order():
    choices = combined(["pass:z", "opt:x=1", "pass:a", "inline:f", "opt:x=2", "noinline:f"])
    assert choices == ("noinline:f", "opt:x=2", "pass:z", "pass:a")
    assert toggled(choices, "opt:x=2") == ("noinline:f", "pass:z", "pass:a")


def test_response_files_nest_and_quote(tmp_path):
    (tmp_path / "a.rsp").write_bytes(b'\xef\xbb\xbf-DA="x y"\r\n@b.rsp\r\n')
    (tmp_path / "b.rsp").write_text("-I 'my folder' -DB=\\\"q\\\"", "utf-16")
    assert expand(["-c", "@a.rsp"], str(tmp_path)) == ["-c", "-DA=x y", "-I", "my folder", '-DB="q"']
    (tmp_path / "b.rsp").write_text("@b.rsp")
    assert expand(["@b.rsp", "@absent.rsp"], str(tmp_path)) == ["@b.rsp", "@absent.rsp"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_both_forms_of_an_entry_mean_the_same(tmp_path, encoding):
    command = ["ccache", "arm-none-eabi-g++", '-DNAME="é b"', "-c", "../src/a.cpp"]
    (tmp_path / "build").mkdir()
    entries = [
        {"directory": "build", "file": "../src/a.cpp", "arguments": command},
        {"directory": str(tmp_path / "build"), "file": str(tmp_path / "src/a.cpp"), "command": shlex.join(command)},
    ]
    (tmp_path / "compile_commands.json").write_text(json.dumps(entries, indent=1), encoding, newline="\r\n")
    [unit] = read_units([tmp_path], (), None)
    assert (unit.source, unit.words) == (str(tmp_path / "src/a.cpp"), tuple(command[1:]))
    [unit] = read_units([tmp_path], (), "current")
    assert "built by arm-none-eabi-g++" in unit.error


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[{", "not JSON"),
        ("[]", "no compile commands"),
        ('[{"file": "a.c"}]', "entry 1: it has neither"),
        ('[{"file": "a.c", "command": "cc \'a.c"}]', "entry 1: No closing quotation"),
    ],
)
def test_a_bad_database_is_refused(tmp_path, text, message):
    (path := tmp_path / "compile_commands.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_units([path], (), None)
