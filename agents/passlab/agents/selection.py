"""Chooses the programs that an agent learns from."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, zip_longest

from passlab.errors import InputError
from passlab.programs.program import Program


def of_size(programs: Iterable[Program], instructions: tuple[int, int], kind: str = "training") -> list[Program]:
    """The programs whose instruction count is in the range, ordered by content. Raises InputError if none is."""
    low, high = instructions
    chosen = [program for program in programs if low <= program.instructions <= high]
    if not chosen:
        raise InputError(f"no {kind} program has {low} to {high} instructions: change agent.instructions")
    return sorted(chosen, key=lambda program: program.digest)


def is_mostly_data(program: Program) -> bool:
    """Whether it consists of constant tables, which would fill the files of samples and which no pass looks at."""
    return len(program.ir) >= 100 * (program.instructions + 500)


def varied(programs: Iterable[Program], instructions: tuple[int, int], kind: str = "training") -> list[Program]:
    """The programs of these sizes, one from each suite in turn, so that the first few hold even the small suites."""
    suites = defaultdict(list)
    for program in of_size((each for each in programs if not is_mostly_data(each)), instructions, kind):
        suites[program.suite].append(program)
    return list(filter(None, chain.from_iterable(zip_longest(*suites.values()))))
