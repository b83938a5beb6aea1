"""`passlab shrink` with the linked image as the measure."""

import shutil
from pathlib import Path

import pytest

from builds import LAUNCHER, copy_sources, launch, measure, needs, succeed, tree, write_database
from commands import passlab, records
from passlab.api import shrink
from passlab.builds.elf import read_image
from passlab.builds.liveness import live_size
from passlab.errors import InputError, PasslabError

MAIN = """struct rec { int key, len; unsigned char data[24]; } r[3] = {{5, 2, "ab"}, {3, 1, "c"}, {4, 3, "def"}};
unsigned rec_sum(const struct rec *, int); void rec_sort(struct rec *, int); int rec_find(const struct rec *, int, int);
int printf(const char *, ...);
int main(int count, char **words) {
    rec_sort(r, count + 2); printf("%u %d", rec_sum(r, count + 2), rec_find(r, count + 2, 4)); }"""
SECTIONS = "-ffunction-sections -fdata-sections"


@pytest.fixture
def sources(here):
    copy_sources("rec.c", "steps.c")
    Path("main.c").write_text(MAIN)


def build(commands, front=()):
    for command in commands:
        done = launch(command, front, PASSLAB_STRICT="1") if front else succeed(command)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("compiler", "linking"),
    [
        pytest.param("gcc -Os", "", id="gcc"),
        pytest.param("gcc -Os -flto", "", id="gcc-lto"),
        pytest.param("clang-19 -Oz -flto", "-fuse-ld=lld-19", id="full-lto", marks=needs("clang-19", "ld.lld-19")),
        pytest.param("clang-19 -Oz -flto=thin", "-fuse-ld=lld-19", id="thin", marks=needs("clang-19", "ld.lld-19")),
    ],
)
def test_the_image_is_smaller_than_the_users_and_the_launcher_builds_it(compiler, linking, sources, here):
    compiles = [f"{compiler} {SECTIONS} -c {name}.c -o {name}.o" for name in ("main", "rec", "steps")]
    link = f"{compiler} {linking} main.o -L. -lrec -Wl,--gc-sections,-Map=app.map -o app"
    archive = f"{'gcc-ar' if 'gcc' in compiler else 'ar'} rcs librec.a rec.o steps.o"
    build([*compiles, archive, link])
    own = measure("app")
    expected = succeed("./app").stdout
    database = write_database(*compiles)
    before = tree(here)

    *files, image = shrink(database, here.parent / "out", 0.3, link=f"{link} && strip app")
    assert tree(here) == before
    assert image.baseline_bytes == own.size > image.bytes
    assert [file.status for file in files] == ["lto"] * 3 or "the linker drops all of it" in files[2].note

    recipe = here.parent / "out/recipe.json"
    build(compiles, recipe)
    build([archive])
    build([link], recipe)
    assert measure("app").size == image.bytes
    assert succeed("./app").stdout == expected


def test_dropped_functions_cost_nothing(sources):
    succeed(f"gcc -Os {SECTIONS} -fno-asynchronous-unwind-tables -fno-inline -c rec.c")
    sizes = measure("rec.o").symbols
    image = read_image(Path("rec.o").read_bytes())
    assert live_size(image, {"rec_sum", "rec_find"}) == sizes["rec_sort"]
    assert live_size(image, {"rec_sum"}) == image.size - sizes["rec_sum"]


@needs("arm-none-eabi-gcc")
def test_objects_stay_where_the_linker_script_puts_them(sources):
    Path("start.c").write_text("int rec_find(void *, int, int); void reset(void) { rec_find((void *)64, 9, 3); }")
    Path("board.ld").write_text(
        """ENTRY(reset) SECTIONS { .fast 0x20000000 : { obj/rec.o(.text*) }
        .text 0x8000000 : { *(.text*) } /DISCARD/ : { *(.ARM.exidx*) } }"""
    )
    Path("obj").mkdir()
    compiler = "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -O2"
    compiles = [f"{compiler} -c {name}.c -o obj/{name}.o" for name in ("start", "rec", "steps")]
    link = f"{compiler} -nostdlib -T board.ld obj/start.o obj/rec.o obj/steps.o -o fw.elf"
    done = passlab("shrink", write_database(*compiles), "--link", link, "--budget", 0.2, "-o", "out", "--json")
    image = records(done)[-1]
    assert not list(Path("obj").iterdir())
    build([*compiles, link], "out/recipe.json")
    assert image["image"] == str(Path("fw.elf").absolute())
    assert measure("fw.elf").size == image["bytes"] < image["baseline_bytes"]
    assert measure("fw.elf").addresses["rec_find"] >> 24 == 0x20


@pytest.mark.slow
@pytest.mark.parametrize(
    "configure",
    [
        pytest.param("cmake -S . -B build -G Ninja", marks=needs("cmake", "ninja")),
        pytest.param("cmake -S . -B build", marks=needs("cmake", "make")),
        pytest.param("meson setup build --buildtype=minsize", marks=needs("meson", "ninja")),
    ],
)
def test_a_target_is_found_in_a_build_folder(configure, sources):
    Path("CMakeLists.txt").write_text(
        """cmake_minimum_required(VERSION 3.16)\nproject(p C)\nset(CMAKE_EXPORT_COMPILE_COMMANDS ON)
        set(CMAKE_C_FLAGS -Os)\nadd_library(rec rec.c)\nadd_library(unused steps.c)
        add_executable(app main.c)\ntarget_link_libraries(app rec)"""
    )
    Path("meson.build").write_text(
        """project('p', 'c')\nstatic_library('unused', 'steps.c')
        executable('app', 'main.c', link_with: static_library('rec', 'rec.c'))"""
    )
    succeed(configure, CC="gcc")
    succeed("ninja -C build" if Path("build/build.ninja").exists() else "make -C build")
    before = tree("build")
    with pytest.raises(InputError, match="unknown target 'ap': did you mean 'app'"):
        shrink("build", "out", target="ap")
    *files, image = shrink("build", "out", 0.01, target="app", export="flags.cmake")
    assert tree("build") == before
    assert image.baseline_bytes == measure("build/app").size > image.bytes
    assert [Path(file.file).name for file in files if file.status == "skipped"] == ["steps.c"]

    if configure.startswith("cmake"):
        succeed(f"{configure} -B flagged -DCMAKE_PROJECT_INCLUDE={Path('flags.cmake').absolute()}", CC="gcc")
        succeed("cmake --build flagged")
        assert f"to {measure('flagged/app').size} bytes" in Path("flags.cmake").read_text()


@needs("make")
def test_a_make_build_is_recorded_and_its_flags_exported(sources):
    Path("Makefile").write_text(
        "CFLAGS = -Os\n-include flags.mk\napp: main.c rec.o\n\t$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@\n"
    )
    *files, image = shrink([], "out", 0.01, record_build="make CC=gcc", export="flags.mk")
    assert [Path(file.file).name for file in files] == ["rec.c", "main.c"]
    assert image.baseline_bytes == measure("app").size > image.bytes
    succeed("make -B CC=gcc")
    assert f"to {measure('app').size} bytes" in Path("flags.mk").read_text()
    Path("flags.mk").unlink()
    succeed(["make", "-B", f"CC={LAUNCHER} out/recipe.json gcc"], PASSLAB_STRICT="1")
    assert measure("app").size == image.bytes


def test_a_build_that_nothing_beats_is_left(here):
    Path("a.c").write_text("void _start(void) {}")
    compiler = "gcc -Os -fno-asynchronous-unwind-tables"
    file, image = shrink(write_database(f"{compiler} -c a.c"), "out", 0.01, link="gcc -nostdlib -static a.o -o app")
    assert (image.status, image.bytes, file.choices) == ("kept", image.baseline_bytes, ())
    assert "nothing beats your own build" in image.note


def test_a_link_that_cannot_be_trusted_is_refused(sources, here):
    compiles = ["gcc -Os -c main.c", "gcc -Os -c rec.c"]
    database = write_database(*compiles)
    build([*compiles, "gcc -Os -c steps.c", "gcc main.o rec.o steps.o -o app"])
    shutil.copy("steps.o", "other.o")
    before = tree(here)
    for link, message in (
        ("gcc main.o -o app", "the link command fails.*undefined reference"),
        ("gcc main.o rec.o -o app", "app does not reproduce: it takes"),
        ("gcc other.o -o app", "takes none of the objects"),
        ("make app", "it does not link"),
        ("gcc -c main.c", "it does not link"),
    ):
        with pytest.raises(PasslabError, match=message):
            shrink(database, here.parent / "out", link=link)
    assert tree(here) == before


def test_a_soname_that_links_to_the_library_stays_a_name(sources, here):
    compiling = "gcc -Os -fPIC -c rec.c -o rec.o"
    link = "gcc -shared -Wl,-soname,librec.so.1 rec.o -o librec.so.1.0"
    build([compiling, link])
    Path("librec.so.1").symlink_to("librec.so.1.0")
    *_, image = shrink(write_database(compiling), "out", 0.1, link=link)
    assert image.baseline_bytes == measure("librec.so.1.0").size
