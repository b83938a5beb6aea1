"""Finds the choices that a compiler accepts but that change no object. Target: none on offer.

python benchmarks/choices.py FOLDER START...

FOLDER and the STARTs are those of mining.py. All the choices that have not yet acted are tried on a file in one build,
and only if that changes the object are they halved. They are tried on top of the size level, and of the mined start.
"""

import sys
from collections import defaultdict
from functools import partial
from itertools import zip_longest
from pathlib import Path

from mining import STARTS, sources
from passlab.agents.search.priors import shipped_priors
from passlab.apps.shrink.bisection import passing_subset
from passlab.builds.choices import combined, subject
from passlab.compilers.modules import PassError
from passlab.compilers.options.toolchain import option_toolchain
from passlab.errors import InputError
from passlab.programs.program import Program

FILES_FOR_EACH_START = 12
# A choice with a larger prior was seen to act in mining.
SEEN_TO_ACT = 4e-4


def changes_nothing(builder, base, choices):
    try:
        return builder.object(combined(choices, base)) == builder.object(base)
    except PassError:
        return False


def compatible_groups(choices):
    """Two values of one option cannot be in one build."""
    by_subject = defaultdict(list)
    for choice in sorted(choices):
        by_subject[subject(choice)].append(choice)
    return [list(filter(None, group)) for group in zip_longest(*by_subject.values())]


def main(folder, *starts):
    offered = set()
    acting = set()
    for start in starts:
        name, architecture, flags = STARTS[start]
        toolchain = option_toolchain(name)
        priors = shipped_priors(name, architecture)
        acting |= {*priors.portfolio[0], *(choice for choice, gain in priors.gains.items() if gain > SEEN_TO_ACT)}
        found = sources(Path(folder).absolute(), name, tuple(flags.split()))
        for number, source in enumerate(found[:: len(found) // FILES_FOR_EACH_START + 1]):
            try:
                text, instructions, options, _ = toolchain.read(source)
            except InputError:
                continue
            builder = toolchain.builder(Program("", "", "", text, instructions, toolchain=name, options=options))
            offered |= set(builder.menu)
            base = tuple(filter(builder.offers, priors.portfolio[0])) if number % 2 else ()
            for group in compatible_groups(set(builder.menu) - acting):
                acting |= set(group) - set(passing_subset(group, partial(changes_nothing, builder, base)))
            print(f"{start}, {source.name}: {len(offered & acting)} of {len(offered)} act", flush=True)
    print("Idle:", *sorted(offered - acting), sep="\n  ")


if __name__ == "__main__":
    main(*sys.argv[1:])
