"""Finds the choices that a compiler accepts but that change no object. Target: none on offer.

python benchmarks/choices.py FOLDER START...

FOLDER and the STARTs are those of mining.py. Each choice is tried alone, on file after file until it changes one.
"""

import sys
from pathlib import Path

from mining import STARTS, sources
from passlab.compilers.modules import PassError
from passlab.compilers.options.toolchain import option_toolchain
from passlab.errors import InputError
from passlab.programs.program import Program

FILES_FOR_EACH_START = 12


def acts(choice, builder):
    try:
        return builder.object((choice,)) != builder.object(())
    except PassError:
        return False


def main(folder, *starts):
    offered = set()
    acting = set()
    for start in starts:
        name, _, flags = STARTS[start]
        toolchain = option_toolchain(name)
        found = sources(Path(folder).absolute(), name, tuple(flags.split()))
        for source in found[:: len(found) // FILES_FOR_EACH_START + 1]:
            try:
                text, instructions, options, _ = toolchain.read(source)
            except InputError:
                continue
            builder = toolchain.builder(Program("", "", "", text, instructions, toolchain=name, options=options))
            offered |= set(builder.menu)
            acting |= {choice for choice in set(builder.menu) - acting if acts(choice, builder)}
            print(f"{start}, {source.name}: {len(acting)} of {len(offered)} act", flush=True)
    print("Idle:", *sorted(offered - acting), sep="\n  ")


if __name__ == "__main__":
    main(*sys.argv[1:])
