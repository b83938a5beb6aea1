"""Links in the shadow of the user's folders, and what is read from their images."""

from pathlib import Path

import pytest

from builds import copy_sources, measure, needs, succeed, tree
from passlab.apps.shrink.link_commands import target_link
from passlab.apps.shrink.placements import find_placements
from passlab.builds.acceptance import relink_fault
from passlab.builds.elf import read_image
from passlab.builds.linking import Link
from passlab.builds.promises import Promises
from passlab.builds.unwind_entries import unwind_bytes

with_lld = needs("clang-19", "ld.lld-19")


def contents(*names):
    return {Path(name).absolute(): Path(name).read_bytes() for name in names}


@pytest.mark.parametrize(
    "line",
    [
        "gcc a.o -o app > link.log 2>&1",
        "rm -f old.cc\ngcc a.o \\\n -o app\nstrip app",
        "gcc -c a.c && gcc a.o -o app",
    ],
)
def test_the_link_is_found_in_a_line_for_the_shell(line, here):
    Path("a.o").touch()
    assert Link.parse(line, here).plan.command == ("gcc", "a.o", "-o", "app")


def test_a_target_goes_by_its_exact_name_first(here):
    Path("a.o").touch()
    for target, output in {"core": "libtool.so", "main": "tool", "other": '"my app"'}.items():
        Path(f"CMakeFiles/{target}.dir").mkdir(parents=True)
        Path(f"CMakeFiles/{target}.dir/link.txt").write_text(f"gcc CMakeFiles/{target}.dir/a.o -o {output}\n")
    for target, output in {"tool": "tool", "core": "libtool.so", "my app": "my app", "other": "my app"}.items():
        assert target_link(target, here).output == here / output


@pytest.mark.parametrize(
    "link",
    [
        "gcc -fstack-usage main.c rec.o -Wl,@options -o app",
        pytest.param(
            "clang-19 -flto -g -gsplit-dwarf -fuse-ld=lld-19 main.c rec.o -Wl,--save-temps,--time-trace -o app",
            marks=with_lld,
        ),
    ],
)
def test_files_that_a_link_writes_beside_its_image_stay_untouched(link, here):
    copy_sources("rec.c")
    Path("main.c").write_text("int main(void) {}")
    Path("options").write_text("-Map=app.map")
    succeed("gcc -c rec.c")
    inputs = tree(here)
    succeed(link)
    for path in tree(here).keys() - inputs.keys():
        path.write_text("the user's")
    before = tree(here)
    assert len(before) > len(inputs) + 2
    assert "rec_sum" in Link.parse(link, here).run(contents("rec.o")).functions
    assert tree(here) == before


@with_lld
def test_inlining_may_not_change_which_calls_are_wrapped(here):
    Path("a.c").write_text(
        """volatile int v; INLINING int get(void) { return v; }
        int __wrap_get(void) { return v + 1; } int main(void) { return get() * 3; }"""
    )
    link = Link.parse("clang-19 -fuse-ld=lld-19 a.o -Wl,--wrap=get -o app", here)
    images = []
    for attribute in ("noinline", "always_inline"):
        succeed(f"clang-19 -Oz -ffunction-sections '-DINLINING=__attribute__(({attribute}))' -c a.c")
        images.append(link.examine(contents("a.o")).image)
    wrapped, inlined = images
    assert not Promises(wrapped).broken_by(wrapped)
    assert Promises(wrapped).broken_by(inlined) == "nothing calls __wrap_get any more"
    assert Promises(inlined).broken_by(wrapped) == "main gains a call of __wrap_get"


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        (".table : { *(.table*) } .text : { *(.text*) }", "the variables in the section .table change their order"),
        (".text : { *(.table*) *(.text*) }", "first no longer starts its section"),
    ],
)
def test_a_linker_option_may_not_reorder_a_table(script, fault, here):
    Path("a.c").write_text(
        """static const char first __attribute__((used, section(".table.a"))) = 1;
        static const long second __attribute__((used, section(".table.b"))) = 2; void _start(void) {}"""
    )
    Path("board.ld").write_text(f"SECTIONS {{ {script} }}")
    succeed("gcc -c a.c")
    link = Link.parse("gcc -nostdlib -static -T board.ld a.o -o app", here)
    own = link.run(contents("a.o"))
    assert not relink_fault(own, link.run(contents("a.o"), ["-Wl,-O2"]))
    assert relink_fault(own, link.run(contents("a.o"), ["-Wl,--sort-section=alignment"])) == fault


def test_unwind_entries_are_read_in_an_image_at_a_high_address(here):
    copy_sources("rec.c")
    succeed("gcc -Os -c rec.c")
    link = Link.parse("gcc -nostdlib -static -Wl,-e,rec_sum rec.o -o app", here)
    entries = unwind_bytes(read_image(Path("rec.o").read_bytes()))
    assert len(entries) == 3
    assert unwind_bytes(link.examine(contents("rec.o")).image)["rec_sum"] == entries["rec_sum"]


@needs("g++")
def test_an_inline_function_counts_only_in_the_object_whose_copy_is_linked(here):
    for name in "ab":
        Path(f"{name}.cpp").write_text(f"inline int both(int x) {{ return x * x; }} int {name}() {{ return both(2); }}")
    succeed("g++ -fPIC -fno-asynchronous-unwind-tables -fno-exceptions -c a.cpp b.cpp")
    objects = contents("a.o", "b.o")
    link = Link.parse("g++ -shared -nostdlib b.o a.o -o both.so", here)
    placements = find_placements(link, objects, set(), link.examine(objects).image)
    a, b = (placements[path].size(read_image(data)) for path, data in objects.items())
    assert b == measure("b.o").size
    assert a == measure("a.o").size - measure("a.o").symbols["_Z4bothi"]


@pytest.mark.parametrize(("options", "dropped"), [("-Wl,--gc-sections", ("inner", "unused")), ("", ())])
def test_a_function_that_only_its_own_file_calls_counts_only_while_it_is_called(options, dropped, here):
    Path("a.c").write_text(
        """volatile int v; int inner(void) { return v; } int pointed(void) { return -v; } int unused(void) { return 1; }
        int (*pointer)(void) = pointed; int outer(void) { return inner() + pointed() + pointer(); }"""
    )
    Path("b.c").write_text("int outer(void); void _start(void) { outer(); }")
    succeed("gcc -Os -fno-inline -ffunction-sections -c a.c b.c")
    objects = contents("a.o", "b.o")
    link = Link.parse(f"gcc -nostdlib -static a.o b.o {options} -o app", here)
    placement = find_placements(link, objects, set(), link.examine(objects).image)[here / "a.o"]
    assert placement.dropped == dropped
    for inlining in ("-fno-inline", ""):
        succeed(f"gcc -Os {inlining} -ffunction-sections -c a.c")
        linked = link.run(contents("a.o", "b.o")).functions.keys() - {"_start"}
        assert placement.functions(read_image(Path("a.o").read_bytes())).keys() == linked
