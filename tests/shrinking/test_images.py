"""`passlab shrink` with the linked image as the measure."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from builds import (
    LAUNCHER,
    ONE_TRY,
    copy_sources,
    launch,
    measure,
    needs,
    succeed,
    tree,
    words,
    write_database,
    write_start,
)
from commands import passlab, records
from passlab.api import shrink
from passlab.apps.shrink.cluster_links import ClusterLinks
from passlab.builds.choices import SAVE_RESTORE
from passlab.builds.elf import read_image
from passlab.builds.gcc import ONE_PARTITION
from passlab.builds.linking import Link
from passlab.builds.liveness import Placement
from passlab.builds.plans import plan
from passlab.compilers.modules import PassError
from passlab.compilers.options.image_builder import LtoBuild
from passlab.compilers.options.toolchain import option_toolchain
from passlab.errors import InputError, PasslabError

MAIN = """struct rec { int key, len; unsigned char data[24]; } r[3] = {{5, 2, "ab"}, {3, 1, "c"}, {4, 3, "def"}};
unsigned rec_sum(const struct rec *, int); void rec_sort(struct rec *, int); int rec_find(const struct rec *, int, int);
int printf(const char *, ...);
int main(int count, char **words) {
    rec_sort(r, count + 2); printf("%u %d", rec_sum(r, count + 2), rec_find(r, count + 2, 4)); }"""
SECTIONS = "-ffunction-sections -fdata-sections"
STARTS = {"gcc": "level:z flag:no-ssa-phiopt", "clang-19": "codegen:disable-lsr codegen:disable-machine-licm"}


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

    family = "gcc" if "gcc" in compiler else "clang-19"
    options = {
        "link": f"{link} && strip app",
        "agent": write_start(here.parent / "start.safetensors", family, STARTS[family]),
    }
    *files, image = shrink(database, here.parent / "out", ONE_TRY, **options)
    assert tree(here) == before
    assert image.baseline_bytes == own.size > image.bytes
    written = tree(here.parent / "out")
    shrink(database, here.parent / "out", ONE_TRY, **options)
    assert tree(here.parent / "out") == written
    assert [file.status for file in files] == ["lto"] * 3 or "the linker drops all of it" in files[2].note

    recipe = here.parent / "out/recipe.json"
    build(compiles, recipe)
    build([archive])
    build([link], recipe)
    assert measure("app").size == image.bytes
    assert succeed("./app").stdout == expected


def lto_builder(compiler, linking, *names):
    compiles = [plan(words(f"{compiler} {SECTIONS} -c {name}.c"), str(Path.cwd())).compiles[0] for name in names]
    files = {Path(each.output).absolute(): each for each in compiles}
    objects = {path: each.build(()).object for path, each in files.items()}
    link = Link.parse(f"{compiler} {linking} {' '.join(map(str, files))} -o app", Path.cwd())
    toolchain = option_toolchain(compiler.split()[0])
    build = LtoBuild(link, files, objects, link.examine(objects).image, {})
    return toolchain.image_builder(build, toolchain.menu(compiles[0]))


def test_under_gccs_lto_a_choice_for_one_file_changes_only_its_object_and_its_functions(sources):
    builder = lto_builder("gcc -Os -flto -fPIC", "-shared", "rec", "steps")
    rec, steps = builder.build.files
    parts = builder.parts("flag:no-tree-ter", builder.function_sizes(()))
    assert set(parts["0"]) == {"rec_sum", "rec_sort", "rec_find"}

    choices = ("flag:no-tree-loop-optimize@0",)
    before = builder.function_sizes(())
    changed = {name for name, size in builder.function_sizes(choices).items() if size != before[name]}
    assert changed
    assert changed <= set(parts["0"])
    assert builder.objects(choices)[steps] is builder.objects(())[steps]
    assert builder.objects(("skip:tree-loop@rec_sum",))[rec] is builder.objects(())[rec]
    in_recipe = {path: builder.file_choices(path, choices) for path in (rec, steps)}
    assert in_recipe == {rec: ("flag:no-tree-loop-optimize",), steps: ()}
    assert builder.from_recipe(builder.link_choices(choices), in_recipe) == choices


def test_gccs_link_is_offered_one_partition_unless_the_user_has_chosen(sources):
    builder = lto_builder("gcc -Os -flto -fPIC", "-shared --param=lto-min-partition=1", "rec")
    [rec] = builder.build.files
    assert builder.opening == (ONE_PARTITION,)
    assert builder.file_choices(rec, builder.opening) == ()
    assert builder.cost(builder.opening) < builder.cost(())
    assert not lto_builder("gcc -Os -flto -fPIC", "-shared -flto-partition=max", "rec").offers(ONE_PARTITION)


@needs("clang-19", "ld.lld-19")
@pytest.mark.parametrize("lto", ["-flto", "-flto=thin"])
def test_under_clangs_lto_calls_across_files_are_decided_and_passes_are_added(lto, sources):
    Path("tiny.c").write_text(
        "int tiny(int x) { return x + 3; }\n__attribute__((noinline)) int kept(int x) { return -x; }"
    )
    Path("main.c").write_text("int tiny(int), kept(int);\nint main(int count, char **_) { return kept(tiny(count)); }")
    builder = lto_builder(f"clang-19 -Oz {lto}", "-fuse-ld=lld-19 -Wl,--gc-sections,-u,rec_sum", "main", "tiny", "rec")
    *_, unrelated = builder.build.files
    assert "tiny" not in builder.image(()).functions
    first, last = builder.calls(("noinline:tiny",))
    assert first["tiny"] == last["tiny"] == {"main": 1}
    assert builder.file_choices(unrelated, ("noinline:tiny",)) == ()
    assert not builder.offers("inline:kept")
    assert builder.cost(("pass:function(reg2mem)",)) > builder.cost(())


@pytest.mark.parametrize(
    ("compiler", "linking"),
    [("gcc", ""), pytest.param("clang-19", "-fuse-ld=lld-19", marks=needs("clang-19", "ld.lld-19"))],
)
def test_the_frames_of_lto_code_are_measured(compiler, linking, here):
    Path("main.c").write_text("int puts(char *);\nint main(void) { char line[1000] = {1}; return puts(line); }")
    build = lto_builder(f"{compiler} -Os -flto", linking, "main").build
    assert 1000 <= replace(build.link, reports_frames=True).examine(build.objects).frames["main"] < 1100
    assert [path.name for path in here.iterdir()] == ["main.c"]


@needs("riscv64-unknown-elf-gcc")
@pytest.mark.parametrize(
    ("libraries", "functions", "users"), [("-lgcc", 70, ["flash.c"]), ("-lgcc", 8, []), ("", 70, [])]
)
def test_riscv_saves_registers_by_calls_only_if_the_routines_are_near_and_pay(libraries, functions, users, here):
    body = "(int a, int b, int c, int (*f)(int)) { return f(a) + f(b) * f(c) - a * b * c; }"
    for name in ("flash", "ram"):
        Path(f"{name}.c").write_text(
            "".join(f"int {name}{n}{body.replace('-', f'+ {n} -')}\n" for n in range(functions))
        )
    Path("board.ld").write_text("ENTRY(flash0) SECTIONS { .fast 0x20000 : { ram.o(.text*) } .text : { *(.text*) } }")
    compiler = "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32 -Os"
    compiles = [f"{compiler} -c {name}.c" for name in ("flash", "ram")]
    link = f"{compiler} -nostdlib -T board.ld flash.o ram.o {libraries} -o fw.elf"
    agent = write_start("start.safetensors", "riscv64-unknown-elf-gcc", SAVE_RESTORE)
    *files, image = shrink(write_database(*compiles), "out", ONE_TRY, agent=agent, link=link)
    assert [Path(file.file).name for file in files if SAVE_RESTORE in file.choices] == users
    build([*compiles, link], "out/recipe.json")
    assert measure("fw.elf").size == image.bytes


def test_a_cluster_builds_lto_candidates_only_if_it_builds_the_same_image(sources, pool):
    builder = lto_builder("gcc -Os -flto -fPIC", "-shared", "rec")
    candidates = [("level:z",), ("flag:no-such-option",)]
    links = ClusterLinks(builder, "gcc", pool)
    builder.widen(2, links)
    received = links(candidates)
    assert list(received) == candidates[:1]
    builder.build_ahead(candidates)
    assert builder.cost(candidates[0]) == received[candidates[0]].image.size < builder.cost(())
    with pytest.raises(PassError, match="no-such-option"):
        builder.cost(candidates[1])

    other_links = ClusterLinks(builder, "gcc", pool)
    Path("rec.c").write_text("int differs;")
    assert not other_links(candidates[:1])


def test_dropped_functions_cost_nothing(sources):
    succeed(f"gcc -Os {SECTIONS} -fno-asynchronous-unwind-tables -fno-inline -c rec.c")
    sizes = measure("rec.o").symbols
    image = read_image(Path("rec.o").read_bytes())
    assert Placement(("rec_sum", "rec_find")).size(image) == sizes["rec_sort"]
    assert Placement(("rec_sum",)).size(image) == image.size - sizes["rec_sum"]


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
    agent = write_start("start.safetensors", "arm-none-eabi-gcc", "flag:no-early-inlining")
    options = ["--link", link, "--budget", ONE_TRY, "--agent", agent]
    done = passlab("shrink", write_database(*compiles), *options, "-o", "out", "--json")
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
def test_a_target_is_found_in_a_build_folder(configure, gcc_start, sources):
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
    *files, image = shrink("build", "out", ONE_TRY, agent=gcc_start, target="app", export="flags.cmake")
    assert tree("build") == before
    assert image.baseline_bytes == measure("build/app").size > image.bytes
    assert [Path(file.file).name for file in files if file.status == "skipped"] == ["steps.c"]

    if configure.startswith("cmake"):
        succeed(f"{configure} -B flagged -DCMAKE_PROJECT_INCLUDE={Path('flags.cmake').absolute()}", CC="gcc")
        succeed("cmake --build flagged")
        assert f"to {measure('flagged/app').size} bytes" in Path("flags.cmake").read_text()


@needs("make")
def test_a_make_build_is_recorded_and_its_flags_exported(gcc_start, sources):
    Path("Makefile").write_text(
        "CFLAGS = -Os\n-include flags.mk\napp: main.c rec.o\n\t$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@\n"
    )
    *files, image = shrink([], "out", ONE_TRY, agent=gcc_start, record_build="make CC=gcc", export="flags.mk")
    assert [Path(file.file).name for file in files] == ["rec.c", "main.c"]
    assert image.baseline_bytes == measure("app").size > image.bytes
    succeed("make -B CC=gcc")
    assert f"to {measure('app').size} bytes" in Path("flags.mk").read_text()
    Path("flags.mk").unlink()
    succeed(["make", "-B", f"CC={LAUNCHER} out/recipe.json gcc"], PASSLAB_STRICT="1")
    assert measure("app").size == image.bytes
    rebuild = f"make -B CC='{LAUNCHER} out/recipe.json gcc'"
    *_, again = shrink([], "out", ONE_TRY, agent=gcc_start, record_build=rebuild)
    assert again.baseline_bytes == image.baseline_bytes
    assert again.bytes == image.bytes


def test_what_lto_would_save_is_said_with_what_it_would_break(gcc_start, here):
    Path("a.c").write_text("volatile int v; __attribute__((noinline)) void fast(void) { v++; } int unused[99] = {1};")
    Path("b.c").write_text("void fast(void); void _start(void) { fast(); }")
    Path("board.ld").write_text("ENTRY(_start) SECTIONS { .ram : { *a.o(.text*) } .text : { *(.text*) . += 64; } }")
    database = write_database("gcc -Os -c a.c", "gcc -Os -c b.c")
    link = "gcc -nostdlib -static -T board.ld a.o b.o -o app"
    *_, image = shrink(database, "out", ONE_TRY, agent=gcc_start, link=link)
    assert "less than yours, but then fast leaves the section .ram" in image.note


def test_a_build_that_nothing_beats_is_left(gcc_start, here):
    Path("a.c").write_text("void _start(void) {}")
    compiler = "gcc -Os -fno-asynchronous-unwind-tables"
    database = write_database(f"{compiler} -c a.c")
    file, image = shrink(database, "out", ONE_TRY, agent=gcc_start, link="gcc -nostdlib -static a.o -o app")
    assert (image.status, image.bytes, file.choices) == ("kept", image.baseline_bytes, ())
    assert "nothing beats your own build" in image.note


def test_flags_that_cannot_be_exported_do_not_cost_the_results(sources, caplog):
    [result] = shrink(write_database("gcc -Os -c rec.c"), "out", ONE_TRY, exclude=["rec.c"], export="flags.mk")
    assert result.status == "kept"
    assert "flags.mk was not written" in caplog.text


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
    image = Link.parse(link, here).run({here / "rec.o": Path("rec.o").read_bytes()})
    assert image.data == Path("librec.so.1.0").read_bytes()
