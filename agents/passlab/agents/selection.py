"""Chooses the programs that an agent learns from."""

from collections.abc import Iterable

from passlab.errors import InputError
from passlab.programs.program import Program


def of_size(programs: Iterable[Program], instructions: tuple[int, int], kind: str = "training") -> list[Program]:
    """The programs whose instruction count is in the range, ordered by content. Raises InputError if none is."""
    low, high = instructions
    chosen = [program for program in programs if low <= program.instructions <= high]
    if not chosen:
        raise InputError(f"no {kind} program has {low} to {high} instructions: change agent.instructions")
    return sorted(chosen, key=lambda program: program.digest)
