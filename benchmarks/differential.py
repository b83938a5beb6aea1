"""Builds programs with random sets of choices, as the launcher would, and compares what they do. Target: 0 differences.

python benchmarks/differential.py [PROGRAMS] [FIRST_SEED]

A seed gives the program, the compiler, the target, the hardening flags and the choices. For x86-64, one in eight is a
built-in one, and the rest are Csmith's. Thumb and RISC-V run under qemu-user. Nothing links a C library but for
x86-64, so it needs only Debian's gcc-arm-none-eabi, gcc-riscv64-unknown-elf, libnewlib-dev and qemu-user.
"""

import random
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from passlab.builds import ir
from passlab.builds.acceptance import build_checked
from passlab.builds.choices import SAVE_RESTORE, combined
from passlab.builds.elf import read_image
from passlab.builds.plans import plan
from passlab.builds.tools import CompileError
from passlab.compilers.clang.installation import CURRENT, path_of
from passlab.compilers.compilergym.installation import package_folder
from passlab.compilers.options.toolchain import option_toolchain
from passlab.programs.sources import find_sources
from passlab.system.cores import core_count

RUNTIME = Path(__file__).with_name("linux_runtime.c")
# For each: its GCC, the flags of both compilers, clang's target, what runs it, and its own hardening.
TARGETS = {
    "x86-64": ("gcc", "", "x86_64-linux-gnu", "", "-fcf-protection=full -D_FORTIFY_SOURCE=2 -fstack-clash-protection"),
    "thumb": ("arm-none-eabi-gcc", "-mthumb -mcpu=cortex-m3", "thumbv7m-none-eabi", "qemu-arm", "-funwind-tables"),
    "riscv": ("riscv64-unknown-elf-gcc", "-march=rv32imac -mabi=ilp32", "riscv32-unknown-elf", "qemu-riscv32", ""),
}
HARDENING = "-fstack-protector-strong -ftrivial-auto-var-init=zero"
CSMITH_OPTIONS = ["--max-funcs", "4", "--max-block-depth", "3", "--no-argc", "--no-packed-struct", "--concise"]
BUILT_IN = [source.path for source in find_sources(["builtin-train", "builtin-test"])]


def behaviour(target, data, folder, runtime, seconds):
    """The exit status and the output, within a limit on CPU time."""
    gcc, flags, _, emulator, _ = TARGETS[target]
    (folder / "a.o").write_bytes(data)
    rest = [runtime, "-nostdlib", "-static", "-lgcc"] if emulator else ["-lm"]
    subprocess.run([gcc, *flags.split(), "a.o", *rest, "-o", "a"], cwd=folder, check=True, capture_output=True)
    done = subprocess.run(["prlimit", f"--cpu={seconds}", *emulator.split(), "./a"], cwd=folder, capture_output=True)
    return done.returncode, done.stdout


def write_csmith_program(seed, folder):
    """The compiler's arguments for the program: where its headers are, and its path."""
    csmith = package_folder() / "third_party/csmith/csmith"
    source = folder / "a.c"
    subprocess.run([csmith / "bin/csmith", "--seed", str(seed), *CSMITH_OPTIONS, "-o", source], cwd=folder, check=True)
    return [f"-I{csmith}/include/csmith-2.3.0", str(source)]


def random_choices(rng, toolchain, sized):
    menu = sized.usable(option_toolchain(toolchain).menu(sized))
    choices = rng.sample(menu, rng.randint(3, 40))
    if "inline" in sized.KINDS:
        functions = sorted(ir.calls_in(sized.front_end().decode("latin-1")))
        for function in rng.sample(functions, min(len(functions), 6)):
            choices.append(f"{rng.choice(['inline', 'noinline', 'optsize'])}:{function}")
    if skips := [choice for choice in menu if choice.startswith("skip:")]:
        functions = sorted(read_image(sized.build(()).object).functions)
        choices += [f"{rng.choice(skips)}@{rng.choice(functions)}" for _ in range(12)]
    if SAVE_RESTORE in menu and rng.random() < 0.5:
        choices.append(SAVE_RESTORE)
    return combined(choices)


def verdict(seed, runtimes):
    rng = random.Random(seed)
    target = list(TARGETS)[seed % len(TARGETS)]
    gcc, flags, triple, emulator, own_hardening = TARGETS[target]
    toolchain = rng.choice([CURRENT, gcc])
    hardening = f"{HARDENING} {own_hardening}" if rng.random() < 0.5 else ""
    if toolchain == CURRENT:
        compiler = [
            path_of(CURRENT),
            f"--target={triple}",
            *(["-fshort-enums"] if target == "thumb" else flags.split()),
        ]
    else:
        compiler = [gcc, *flags.split()]
    label = f"{'clang' if toolchain == CURRENT else 'gcc'} {target} {'hardened' if hardening else 'plain'}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        is_built_in = seed % 8 == 0 and not emulator
        program = [str(rng.choice(BUILT_IN))] if is_built_in else write_csmith_program(seed, folder)
        headers = ["-isystem", "/usr/include/newlib"] if emulator else []
        asked = plan([*compiler, *hardening.split(), *headers, "-O1", "-w", "-c", *program], name)
        own = asked.compiles[0].build(()).object
        expected = behaviour(target, own, folder, runtimes[target], seconds=1)
        if expected[0]:
            return label, "left out, as they do not end"
        sized = asked.for_size().compiles[0]
        choices = random_choices(rng, toolchain, sized)
        try:
            built = build_checked(sized, choices, read_image(own)).object
        except CompileError as error:
            print(f"seed {seed}, {label}: refused, since {error.summary}", flush=True)
            return label, "refused"
        if behaviour(target, built, folder, runtimes[target], seconds=10) == expected:
            return label, "same"
        print(f"seed {seed}, {label}: DIFFERS with {' '.join(choices)}", flush=True)
        return label, "DIFFERS"


def main(programs="500", first_seed="0"):
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(core_count()) as threads:
        runtimes = {target: f"{folder}/{target}.o" for target in TARGETS}
        for target, (gcc, flags, _, emulator, _) in TARGETS.items():
            if emulator:
                options = ["-Os", "-ffreestanding", "-DWITHOUT_LIBC", "-c", RUNTIME, "-o", runtimes[target]]
                subprocess.run([gcc, *flags.split(), *options], check=True)
        seed = int(first_seed)
        compared = 0
        while compared < int(programs):
            seeds = range(seed, seed + min(int(programs) - compared, 30))
            counts.update(threads.map(lambda each: verdict(each, runtimes), seeds))
            seed = seeds.stop
            compared = sum(count for (_, outcome), count in counts.items() if outcome in ("same", "DIFFERS"))
            tally = "; ".join(f"{label}: {count} {outcome}" for (label, outcome), count in sorted(counts.items()))
            print(f"{compared} programs compared, of seeds below {seed}. {tally}", flush=True)
    sys.exit(any(outcome == "DIFFERS" for _, outcome in counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
