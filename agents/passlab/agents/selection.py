"""Chooses the programs that an agent learns from."""

from collections.abc import Iterable

from passlab.errors import InputError
from passlab.programs.program import Program


def of_size(programs: Iterable[Program], instructions: tuple[int, int], kind: str = "training") -> list[Program]:
    """Those within the sizes, in an order that depends on their content alone. Raises InputError if there are none."""
    low, high = instructions
    if not (chosen := sorted((p for p in programs if low <= p.instructions <= high), key=lambda p: p.digest)):
        raise InputError(f"no {kind} program has {low} to {high} instructions: change agent.instructions")
    return chosen
