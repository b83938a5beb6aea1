"""Mines the starts that `passlab shrink` ships, on C files of the training set's packages.

python benchmarks/mining.py FOLDER START ITERATIONS [PANEL]

FOLDER keeps the sources. START is one of the keys of STARTS. Mining goes on from what is shipped for that start, or
else for x86-64, and writes over it. The cross compilers are Debian's, with newlib for Arm and picolibc for RISC-V.
"""

import sys
from pathlib import Path

from passlab.agents import storage
from passlab.agents.registry import AgentSpec
from passlab.agents.search.priors import MINER, Priors, shipped_priors
from passlab.compilers.loading import load_sources
from passlab.compilers.options.toolchain import option_toolchain
from passlab.compilers.setups import SetupConfig
from passlab.generators.training_set.downloads import fetch
from passlab.generators.training_set.packages import pinned_packages
from passlab.programs.dataset import Source
from passlab.programs.sources import find_sources
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Limits
from passlab.system.cores import core_count

THUMB = "-mcpu=cortex-m4 -mthumb -ffunction-sections"
RV32 = "-march=rv32imac -mabi=ilp32 -ffunction-sections -isystem /usr/lib/picolibc/riscv64-unknown-elf/include"
STARTS = {
    "gcc": ("gcc", "", ""),
    "gcc-arm": ("arm-none-eabi-gcc", "arm", THUMB),
    "gcc-riscv": ("riscv64-unknown-elf-gcc", "riscv", RV32),
    "clang": ("current", "", ""),
    "clang-arm": ("current", "arm", f"--target=thumbv7em-none-eabi {THUMB} -isystem /usr/include/newlib"),
    "clang-riscv": ("current", "riscv", f"--target=riscv32-unknown-elf {RV32}"),
}
"""The toolchain, the architecture and the flags of each."""
PACKAGES = ("argon2-cffi-bindings", "cmarkgfm", "lupa", "pycryptodome", "pymunk", "spglib", "zopfli")
FILES_PER_PACKAGE = 16
BUILT_IN_FILES = 8


def sources(folder, toolchain, flags):
    found = find_sources(["builtin-train"], toolchain=toolchain)[:BUILT_IN_FILES]
    found = [Source(each.name, each.uri, "", each.path, flags, toolchain=toolchain) for each in found]
    for package in (package for package in pinned_packages() if package.name in PACKAGES and package.split == "train"):
        unpacked = folder / package.name
        root = next(unpacked.iterdir()) if unpacked.exists() else fetch(package, folder)
        own = [f"-I{root / flag[2:]}" if flag.startswith("-I") else flag for flag in package.flags]
        paths = [root / path for path in package.sources(root) if path.suffix == ".c"]
        for path in paths[:: len(paths) // FILES_PER_PACKAGE + 1]:
            found.append(Source(path.name, path.as_uri(), "", path, (*flags, *own), toolchain=toolchain))
    return found


def main(folder, start, iterations, panel="24"):
    toolchain, architecture, flags = STARTS[start]
    (folder := Path(folder).absolute()).mkdir(exist_ok=True)
    # Clang's count is of unoptimised IR, and GCC's is of optimised statements.
    sizes = (400, 1800) if toolchain == "current" else (120, 700)
    spec = AgentSpec.parse({"name": MINER, "panel": int(panel), "changes": 30, "instructions": sizes}, toolchain)
    path = storage.shipped(f"{MINER}-{architecture}" if architecture else MINER, toolchain)
    path.parent.mkdir(exist_ok=True)
    with LocalPool(core_count(), Limits(toolchains=())) as pool:
        programs, _ = load_sources(sources(folder, toolchain, tuple(flags.split())), pool)
        seed = storage.load(path)[1]["seed"] + 1 if path.exists() else len(start)
        miner = spec.build(MeteredPool(pool, SetupConfig.parse({"toolchain": toolchain}).prepare()), seed)
        known = shipped_priors(toolchain, architecture)
        menu = option_toolchain(toolchain).builder(programs[0]).menu
        miner.priors = Priors((tuple(choice for choice in known.portfolio[0] if choice in menu),), known.gains)
        for _ in range(int(iterations)):
            print(
                start, len(programs), "programs", miner.train(programs), f"{miner.pool.cpu_seconds:.0f} s", flush=True
            )
            storage.save_agent(path, spec, miner)


if __name__ == "__main__":
    main(*sys.argv[1:])
