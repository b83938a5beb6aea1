"""`passlab shrink` on the linked images of eight real projects, none of them in the training set.

python benchmarks/images.py FOLDER SECONDS [PROJECT]...

Each project is built four ways, with `gcc -Os` and `clang -Oz`, each with and without LTO. `shrink` then gets the
smallest of all, and the smallest without LTO, with SECONDS a file. Each result is built again through the launcher, and
must pass the project's own tests. Figures are kept in FOLDER, so a run can go on where another stopped.

It needs `apt-get source`, and Debian's clang-19, lld-19, llvm-19, cmake, meson, qemu-user, gcc-arm-none-eabi with
newlib, and gcc-riscv64-unknown-elf with picolibc.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from passlab.api import shrink
from passlab.builds.elf import read_image
from passlab.system.clock import cpu_seconds
from projects import fetch


class Target(NamedTuple):
    gcc: str
    flags: str = ""
    triple: str = ""
    headers: str = ""
    libraries: str = ""
    emulator: str = ""


PICOLIBC = "/usr/lib/picolibc/riscv64-unknown-elf"
TARGETS = {
    "x86-64": Target("gcc"),
    "Cortex-M4": Target(
        "arm-none-eabi-gcc",
        "-mcpu=cortex-m4 -mthumb -mfloat-abi=soft -fshort-enums",
        "thumbv7em-none-eabi",
        "/usr/include/newlib",
        "-L/usr/lib/arm-none-eabi/lib/thumb/v7e-m/nofp -lc_nano -lnosys",
        "qemu-arm",
    ),
    "RV32": Target(
        "riscv64-unknown-elf-gcc",
        "-march=rv32imac -mabi=ilp32",
        "riscv32-unknown-elf",
        f"{PICOLIBC}/include",
        f"-L{PICOLIBC}/lib/rv32imac/ilp32 -lc",
        "qemu-riscv32",
    ),
}


class Project(NamedTuple):
    """Its commands run in a copy of its folder, with CC, CXX, CFLAGS, CXXFLAGS and LDFLAGS set."""

    package: str
    target: str
    build: str
    image: str
    test: str = ""
    """By default the image tests itself."""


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
    Project("zlib", "Cortex-M4", _by_hand(_ZLIB, "-I. -DZ_SOLO"), "test.elf"),
    Project(
        "libinih",
        "x86-64",
        "meson setup out --buildtype=plain -Dwith_INIReader=false && ninja -C out libinih.so.55",
        "out/libinih.so.55",
        "cd tests && cc -I.. unittest.c parseargs.c ../out/libinih.so.55 -o unit && "
        "LD_LIBRARY_PATH=../out ./unit | diff - baseline_multi.txt",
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
    Project("tinyxml2", "x86-64", f"{_CMAKE} && cmake --build out --target xmltest", "out/xmltest"),
    Project(
        "double-conversion",
        "x86-64",
        f"{_CMAKE} -DBUILD_SHARED_LIBS=ON -DBUILD_TESTING=ON && cmake --build out --target double-conversion",
        "out/libdouble-conversion.so.3.2.0",
        "c++ -I. test/cctest/{cctest,test-strtod,test-bignum}.cc out/libdouble-conversion.so -o unit && "
        "LD_LIBRARY_PATH=out ./unit test-strtod test-bignum",
    ),
)
RIVALS = ("gcc", "gcc-lto", "clang", "clang-lto")
SMALL_BYTES = 20_000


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
        own = [target.gcc, *target.flags.split()]
        if not runtime.exists():
            subprocess.run([*own, "-isystem", target.headers, "-Os", "-c", source, "-o", runtime], check=True)
        libgcc = subprocess.check_output([*own, "-print-libgcc-file-name"], text=True).strip()
        linking += f" -nostdlib -static {runtime} -Wl,--start-group {target.libraries} {libgcc} -Wl,--end-group"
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


def fresh_copy(project, folder, rival):
    root = folder / rival / project.package
    shutil.rmtree(root, ignore_errors=True)
    return shutil.copytree(fetch(project, folder), root, symlinks=True)


def measure(project, root, is_tested):
    image = read_image((root / project.image).read_bytes())
    figures = {"code": image.code_size, "bytes": image.size}
    if is_tested:
        began = cpu_seconds()
        shell(project.test or f"{TARGETS[project.target].emulator} ./{project.image}", root, {})
        figures["test_seconds"] = round(cpu_seconds() - began, 3)
    return figures


def run_shrink(project, folder, rival, seconds):
    """In the rival's own build folder. Returns the image's bytes, and the CPU time of the run."""
    root = folder / rival / project.package
    output = folder / f"shrunk-{rival}" / project.package
    if project.image.startswith("out/"):
        results = shrink(root / "out", output, seconds, target=Path(project.image).name)
    else:
        variables = " ".join(f"{name}='{value}'" for name, value in environment(project, rival, folder).items())
        build = f"cd {root} && export {variables} && rm -f *.o *.so* {project.image} && {project.build}"
        results = shrink([], output, seconds, record_build=build, target=Path(project.image).name)
    files = sum(bool(result.object) for result in results[:-1])
    return results[-1].bytes, files, sum(result.cpu_seconds for result in results)


def shrunk(project, folder, rival, seconds):
    output = folder / f"shrunk-{rival}" / project.package
    shutil.rmtree(output, ignore_errors=True)
    before = measure(project, folder / rival / project.package, is_tested=True)
    size, files, spent = run_shrink(project, folder, rival, seconds)
    root = fresh_copy(project, folder, rival)
    launcher = f"{output}/passlab-cc {output}/recipe.json"
    shell(project.build, root, environment(project, rival, folder, launcher))
    after = measure(project, root, is_tested=True)
    return {"rival": rival, "before": before, "after": after, "reported": size, "files": files, "cpu": round(spent, 1)}


def benchmark(project, folder, seconds):
    rivals = {}
    for rival in RIVALS:
        root = fresh_copy(project, folder, rival)
        shell(project.build, root, environment(project, rival, folder))
        rivals[rival] = measure(project, root, is_tested=False)
    best = min(RIVALS, key=lambda rival: rivals[rival]["code"])
    without_lto = min(("gcc", "clang"), key=lambda rival: rivals[rival]["code"])
    runs = {rival: shrunk(project, folder, rival, seconds) for rival in {best, without_lto}}
    return {"rivals": rivals, "best": runs[best], "without LTO": runs[without_lto]}


def summarise(figures):
    groups = {"Small programs": [], "Whole projects": [], "Without LTO": []}
    for name, row in figures.items():
        for kind in ("best", "without LTO"):
            run = row[kind]
            changes = ", ".join(f"{key} {run['before'][key]} -> {run['after'][key]}" for key in run["before"])
            print(f"{name}, {kind} ({run['rival']}): {changes}; reported {run['reported']}, {run['cpu']} CPU s")
            is_small = row["best"]["before"]["code"] <= SMALL_BYTES
            group = "Without LTO" if kind != "best" else "Small programs" if is_small else "Whole projects"
            groups[group].append(run["after"]["code"] / run["before"]["code"])
    for group, ratios in groups.items():
        if ratios:
            saving = f"{1 - geometric_mean(ratios):.1%} less code, and at the least {1 - max(ratios):.1%}"
            print(f"{group}: {len(ratios)} images, {saving}")


def main(folder, seconds, *names):
    (folder := Path(folder).absolute()).mkdir(exist_ok=True)
    kept = folder / f"images-{seconds}.json"
    figures = json.loads(kept.read_text()) if kept.exists() else {}
    for project in PROJECTS:
        if project.package not in figures and (not names or project.package in names):
            figures[project.package] = benchmark(project, folder, float(seconds))
            kept.write_text(json.dumps(figures, indent=1))
    summarise(figures)


if __name__ == "__main__":
    main(*sys.argv[1:])
