import json
import shlex

import pytest

from passlab.apps.shrink.database import read_units
from passlab.builds.commands import Command, expand, split_compiler
from passlab.errors import InputError


@pytest.mark.parametrize(
    "front",
    [
        "cc",
        "ccache clang++-17",
        "/opt/bin/passlab-cc /a/recipe.json ccache clang",
        "env A=b my-compiler",
        "sccache arm-none-eabi-gcc",
    ],
)
@pytest.mark.parametrize("rest", ["-c a.c", "a.c -c", "@flags.rsp"])
def test_launchers_are_told_from_arguments(front, rest):
    assert split_compiler(f"{front} {rest}".split()) == (front.split(), rest.split())


def test_nothing_that_writes_a_file_is_kept():
    words = """-MD -MT a.o -MF a.d -o a.o -Wp,-MMD,b.d -save-temps=obj -MJ a.json -ftime-trace -Xclang -dependency-file
        -Xclang c.d -oother.o -I inc -include pre.h -DX -O2 -Xclang -include-pch -Xclang p.pch -c a.c b.c"""
    assert (
        " ".join(Command(words.split()).pure("a.c"))
        == "-I inc -include pre.h -DX -O2 -c -Oz -fno-crash-diagnostics -c a.c"
    )


def test_ir_keeps_the_target_and_loses_the_language():
    words = "--target=thumbv7m-none-eabi -mcpu=cortex-m3 -x c -std=c11 -I inc -DX -Wall -ffunction-sections -O3 -c a.c"
    assert Command(words.split()).for_ir() == ["--target=thumbv7m-none-eabi", "-mcpu=cortex-m3", "-ffunction-sections"]


@pytest.mark.parametrize(
    ("words", "obstacle"),
    [
        ("-c a.c", ""),
        ("-x c++ -c a.inl", ""),
        ("-flto -fno-lto -c a.cpp", ""),
        ("-c a.S", "not C or C"),
        ("-x assembler-with-cpp -c a.c", "not C or C"),
        ("-x c++-header -c a.cpp", "not C or C"),
        ("-flto=thin -c a.c", "-flto"),
        ("-E a.c", "no object"),
    ],
)
def test_only_c_and_cxx_objects_are_shrunk(words, obstacle):
    found = Command(words.split()).obstacle(words.split()[-1])
    assert (obstacle in found, bool(found)) == (True, bool(obstacle))


@pytest.mark.parametrize("words", ["-o a.o", "-oa.o", "--output a.o", "--output=a.o", "-o b.o -o a.o -objcmt-atomic"])
def test_the_output_in_each_spelling(words):
    assert Command(["-c", "a.c", *words.split()]).output == "a.o"


def test_response_files_nest_and_quote(tmp_path):
    (tmp_path / "a.rsp").write_bytes(b'\xef\xbb\xbf-DA="x y"\r\n@b.rsp\r\n')
    (tmp_path / "b.rsp").write_text("-I 'my folder'")
    assert expand(["-c", "@a.rsp"], str(tmp_path)) == ["-c", "-DA=x y", "-I", "my folder"]
    (tmp_path / "b.rsp").write_text("@a.rsp")
    with pytest.raises(ValueError, match="includes itself"):
        expand(["@a.rsp"], str(tmp_path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_both_forms_of_an_entry_mean_the_same(tmp_path, encoding):
    words = ["ccache", "arm-none-eabi-g++", '-DNAME="é b"', "-c", "../src/a.cpp"]
    (tmp_path / "build").mkdir()
    entries = [
        {"directory": "build", "file": "../src/a.cpp", "arguments": words},
        {"directory": str(tmp_path / "build"), "file": str(tmp_path / "src/a.cpp"), "command": shlex.join(words)},
    ]
    (tmp_path / "compile_commands.json").write_text(json.dumps(entries, indent=1), encoding, newline="\r\n")
    [unit] = read_units([tmp_path], (), None)
    assert (unit.source, unit.written) == (str(tmp_path / "src/a.cpp"), "../src/a.cpp")
    assert unit.arguments == ("--target=arm-none-eabi", "--driver-mode=g++", *words[2:])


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
