"""`passlab shrink` on the linked images of eight real projects, none of them in the training set.

python benchmarks/images.py FOLDER SECONDS [PROJECT]...

Each project is built four ways, with `gcc -Os` and `clang -Oz`, each with and without LTO. `shrink` then gets the
smallest of all, and the smallest without LTO, with SECONDS a file. Each result is built again through the launcher, and
must pass the project's own tests. Where that is a C project's GCC build, OpenTuner gets the same options and time.
A project of several files is then edited and shrunk again. Figures are kept in FOLDER, so a run can go on where another
stopped.

Targets: 10% less code for small programs, 6% for whole projects, 8% without LTO, 1.5 times OpenTuner's saving, and a
tenth of the time for the second run.

It needs `apt-get source`, the `benchmarks` extra, and Debian's clang-19, lld-19, llvm-19, cmake, meson, qemu-user,
gcc-arm-none-eabi, picolibc-arm-none-eabi, gcc-riscv64-unknown-elf and picolibc-riscv64-unknown-elf.
"""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from passlab.builds.archives import read_members
from passlab.builds.elf import read_image
from passlab.system.clock import cpu_seconds
from projects import fetch


class Target(NamedTuple):
    gcc: str
    flags: str = ""
    triple: str = ""
    headers: str = ""
    libc: str = ""
    emulator: str = ""


PICOLIBC = "/usr/lib/picolibc"
TARGETS = {
    "x86-64": Target("gcc"),
    "Cortex-M4": Target(
        "arm-none-eabi-gcc",
        "-mcpu=cortex-m4 -mthumb -mfloat-abi=soft -fshort-enums",
        "thumbv7em-none-eabi",
        f"{PICOLIBC}/arm-none-eabi/include",
        f"{PICOLIBC}/arm-none-eabi/lib/thumb/v7e-m/nofp/libc.a",
        "qemu-arm",
    ),
    "RV32": Target(
        "riscv64-unknown-elf-gcc",
        "-march=rv32imac -mabi=ilp32",
        "riscv32-unknown-elf",
        f"{PICOLIBC}/riscv64-unknown-elf/include",
        f"{PICOLIBC}/riscv64-unknown-elf/lib/rv32imac/ilp32/libc.a",
        "qemu-riscv32",
    ),
}
# Firmware that prints no floating point takes the smallest printf.
INTEGER_PRINTF = "-Wl,--defsym=vfprintf=__i_vfprintf"


class Project(NamedTuple):
    """Its commands run in a copy of its folder, with CC, CXX, CFLAGS, CXXFLAGS and LDFLAGS set."""

    package: str
    target: str
    build: str
    image: str
    test: str = ""
    """By default the image tests itself."""
    build_test: str = ""
    edited: str = ""
    """The file to change before a second run."""
    is_c: bool = True


def _by_hand(sources, options=""):
    """For a project whose own build cannot make a bare-metal test image."""
    objects = " ".join(Path(source).with_suffix(".o").name for source in sources.split())
    compiles = f"for file in {sources}; do $CC $CFLAGS {options} -c $file; done"
    return f"{compiles} && $CC $CFLAGS {objects} $LDFLAGS -o test.elf"


_CMAKE = "cmake -S . -B out -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_BUILD_TYPE=None -DBUILD_SHARED_LIBS=OFF"
_ZLIB = "adler32.c crc32.c deflate.c inffast.c inflate.c inftrees.c trees.c zutil.c test/example.c"
PROJECTS = (
    Project("jsmn", "Cortex-M4", _by_hand("test/tests.c"), "test.elf"),
    Project("lzo2", "RV32", _by_hand("minilzo/minilzo.c minilzo/testmini.c", "-Iinclude/lzo"), "test.elf"),
    Project("zlib", "Cortex-M4", _by_hand(_ZLIB, "-I. -DZ_SOLO"), "test.elf", edited="trees.c"),
    Project(
        "libinih",
        "x86-64",
        "meson setup out --buildtype=plain -Dwith_INIReader=false && ninja -C out libinih.so.55",
        "out/libinih.so.55",
        "cd tests && LD_LIBRARY_PATH=../out ./unit | diff - baseline_multi.txt",
        "cd tests && cc -I.. unittest.c parseargs.c ../out/libinih.so.55 -o unit",
    ),
    Project(
        "cjson",
        "x86-64",
        f"{_CMAKE} -DENABLE_CUSTOM_COMPILER_FLAGS=OFF && cmake --build out --target cJSON_test",
        "out/cJSON_test",
    ),
    Project(
        "bzip2",
        "x86-64",
        'make bzip2 CC="$CC" CFLAGS="$CFLAGS -D_FILE_OFFSET_BITS=64" LDFLAGS="$LDFLAGS"',
        "bzip2",
        "for n in 1 2 3; do LD_LIBRARY_PATH=. ./bzip2 -$n < sample$n.ref | cmp - sample$n.bz2 || exit; "
        "LD_LIBRARY_PATH=. ./bzip2 -d < sample$n.bz2 | cmp - sample$n.ref || exit; done",
    ),
    Project("tinyxml2", "x86-64", f"{_CMAKE} && cmake --build out --target xmltest", "out/xmltest", is_c=False),
    Project(
        "double-conversion",
        "x86-64",
        f"{_CMAKE} -DBUILD_SHARED_LIBS=ON -DBUILD_TESTING=ON && cmake --build out --target double-conversion",
        "out/libdouble-conversion.so.3.2.0",
        "LD_LIBRARY_PATH=out ./unit test-strtod test-bignum",
        "c++ -I. test/cctest/{cctest,test-strtod,test-bignum}.cc out/libdouble-conversion.so -o unit",
        "double-conversion/bignum.cc",
        is_c=False,
    ),
)
RIVALS = ("gcc", "gcc-lto", "clang", "clang-lto")
SMALL_BYTES = 20_000
TIMINGS = 5
OPENTUNER = f"{Path(__file__).absolute().with_name('opentuner_agent.py')}:OpenTuner"
EDIT = "\n__attribute__((used)) int added_later(int count) { return 3 * count + 1; }\n"


@functools.cache
def libgcc(target):
    return subprocess.check_output([target.gcc, *target.flags.split(), "-print-libgcc-file-name"], text=True).strip()


@functools.cache
def library_functions(target):
    archives = [target.libc, libgcc(target)] if target.libc else []
    members = (member for archive in archives for member in read_members(Path(archive)))
    return {name for member in members for name in read_image(member.content).functions}


def environment(project, rival, folder, launcher=""):
    target = TARGETS[project.target]
    is_gcc = rival.startswith("gcc")
    compiler = target.gcc if is_gcc else "clang-19"
    flags = f"{target.flags} {'-Os' if is_gcc else '-Oz'} -ffunction-sections -fdata-sections"
    flags += " -flto" if rival.endswith("lto") else ""
    linking = "-Wl,--gc-sections" if is_gcc else "-Wl,--gc-sections -fuse-ld=lld-19 -Wl,--icf=safe"
    if target.emulator:
        flags += f" -isystem {target.headers}" if is_gcc else f" -isystem {target.headers} --target={target.triple}"
        runtime = folder / f"{project.target}.o"
        source = Path(__file__).with_name("linux_runtime.c")
        if not runtime.exists():
            options = [*target.flags.split(), "-isystem", target.headers, "-Os"]
            subprocess.run([target.gcc, *options, "-c", source, "-o", runtime], check=True)
        libraries = f"-Wl,--start-group {target.libc} {libgcc(target)} -Wl,--end-group"
        linking += f" -nostdlib -static {runtime} {INTEGER_PRINTF} {libraries}"
    return {
        "CC": f"{launcher} {compiler}".strip(),
        "CXX": f"{launcher} {compiler.replace('gcc', 'g++').replace('clang', 'clang++')}".strip(),
        "CFLAGS": flags,
        "CXXFLAGS": flags,
        "LDFLAGS": linking,
    }


def shell(command, root, variables):
    done = subprocess.run(["bash", "-c", command], cwd=root, env=os.environ | variables, capture_output=True)
    assert not done.returncode, (done.stdout + done.stderr).decode(errors="replace")[-3000:]
    return done.stdout


def build(project, folder, rival, launcher=""):
    """Builds a fresh copy, and returns its folder."""
    root = folder / rival / project.package
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(fetch(project, folder), root, symlinks=True)
    shell(project.build, root, environment(project, rival, folder, launcher))
    return root


def sizes(project, root):
    """`own` counts the project's functions, without those of the C library, the compiler's library and the PLT."""
    image = read_image((root / project.image).read_bytes())
    libraries = library_functions(TARGETS[project.target])
    own = {symbol.value: symbol.size for name, symbol in image.function_symbols.items() if name not in libraries}
    return {"code": image.code_size, "own": sum(own.values()), "bytes": image.size}


def test_seconds(project, root):
    """The least CPU time in which the image passes its test."""
    shell(project.build_test, root, {})
    timings = []
    for _ in range(TIMINGS):
        began = cpu_seconds()
        shell(project.test or f"{TARGETS[project.target].emulator} ./{project.image}", root, {})
        timings.append(cpu_seconds() - began)
    return round(min(timings), 4)


def run_shrink(project, folder, rival, seconds, agent="descent"):
    """Runs the command on the rival's own build folder. Its CPU time includes its start-up and any recorded build."""
    root = folder / rival / project.package
    output = folder / f"shrunk-{rival}{'-opentuner' if agent == OPENTUNER else ''}" / project.package
    rebuild = f"rm -f *.o *.so* {project.image} && {project.build}"
    source = "out" if project.image.startswith("out/") else '--record "$REBUILD"'
    command = f"passlab shrink {source} --target {Path(project.image).name} --budget {seconds} --agent {agent}"
    began = cpu_seconds()
    printed = shell(f"{command} -o {output} --json", root, environment(project, rival, folder) | {"REBUILD": rebuild})
    *files, image = map(json.loads, printed.splitlines())
    figures = {"files": len(files), "cpu": round(cpu_seconds() - began, 1)}
    return output, figures | {"code": image["code_bytes"], "bytes": image["bytes"]}


def shrunk(project, folder, rival, seconds):
    root = folder / rival / project.package
    for name in (f"shrunk-{rival}", f"shrunk-{rival}-opentuner"):
        shutil.rmtree(folder / name / project.package, ignore_errors=True)  # A recipe that is there would be the start.
    figures = {"rival": rival, "before": sizes(project, root) | {"test_seconds": test_seconds(project, root)}}
    output, figures["run"] = run_shrink(project, folder, rival, seconds)
    if rival == "gcc" and project.is_c:
        _, figures["opentuner"] = run_shrink(project, folder, rival, seconds, OPENTUNER)
    build(project, folder, rival, f"{output}/passlab-cc {output}/recipe.json")
    figures["after"] = sizes(project, root) | {"test_seconds": test_seconds(project, root)}
    assert figures["after"]["bytes"] == figures["run"]["bytes"], "the launcher's image is not the one reported"
    if project.edited:
        with (root / project.edited).open("a") as file:
            file.write(EDIT)
        _, figures["second run"] = run_shrink(project, folder, rival, seconds)
    return figures


def benchmark(project, folder, seconds):
    rivals = {rival: sizes(project, build(project, folder, rival)) for rival in RIVALS}
    best = min(RIVALS, key=lambda rival: rivals[rival]["code"])
    without_lto = min(("gcc", "clang"), key=lambda rival: rivals[rival]["code"])
    runs = {rival: shrunk(project, folder, rival, seconds) for rival in {best, without_lto}}
    return {"rivals": rivals, "best": runs[best], "without LTO": runs[without_lto]}


def saving(runs, key, after="after"):
    return 1 - geometric_mean(run[after][key] / run["before"][key] for run in runs)


def print_run(name, run):
    changes = ", ".join(f"{key} {run['before'][key]} -> {run['after'][key]}" for key in run["before"])
    print(f"{name} ({run['rival']}): {changes}; {run['run']['files']} files, {run['run']['cpu']} CPU s")
    if "opentuner" in run:
        print(f"  OpenTuner: code {run['opentuner']['code']}, {run['opentuner']['cpu']} CPU s")
    if "second run" in run:
        print(f"  second run: {run['second run']['cpu']} CPU s, {run['second run']['cpu'] / run['run']['cpu']:.1%}")


def summarise(figures):
    best = [row["best"] for row in figures.values()]
    without_lto = [row["without LTO"] for row in figures.values()]
    for name, row in figures.items():
        for run in {run["rival"]: run for run in (row["best"], row["without LTO"])}.values():
            print_run(name, run)
    groups = {
        "All images": best,
        "Small programs": [run for run in best if run["before"]["code"] <= SMALL_BYTES],
        "Whole projects": [run for run in best if run["before"]["code"] > SMALL_BYTES],
        "Without LTO": without_lto,
    }
    for group, runs in groups.items():
        if runs:
            savings = ", ".join(f"{key} {saving(runs, key):.1%}" for key in runs[0]["before"])
            print(f"{group}, {len(runs)} images, saved: {savings}; least {min(saving([r], 'code') for r in runs):.1%}")
    if compared := [run for run in without_lto if "opentuner" in run]:
        ours = saving(compared, "code")
        theirs = saving(compared, "code", "opentuner")
        print(f"On {len(compared)} of GCC's images, shrink saves {ours:.2%} of code and OpenTuner {theirs:.2%}")


def main(folder, seconds, *names):
    folder = Path(folder).absolute()
    folder.mkdir(exist_ok=True)
    kept = folder / f"images-{seconds}.json"
    figures = json.loads(kept.read_text()) if kept.exists() else {}
    for project in PROJECTS:
        if project.package not in figures and (not names or project.package in names):
            figures[project.package] = benchmark(project, folder, float(seconds))
            kept.write_text(json.dumps(figures, indent=1))
    summarise(figures)


if __name__ == "__main__":
    main(*sys.argv[1:])
