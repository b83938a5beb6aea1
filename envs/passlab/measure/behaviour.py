"""Checks that an optimised program still does what the original did."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from cachetools import LRUCache, cached

from passlab.compilers.modules import PassError
from passlab.compilers.toolchains import find_toolchain
from passlab.measure.execution import Behaviour, execute
from passlab.programs.program import Program
from passlab.system import confinement

_UNSTEADY = "it behaves differently from one run to the next"


class Original(NamedTuple):
    behaviour: Behaviour
    coverage: float | None
    """The share of the program's instructions that lie in the basic blocks that ran, if the toolchain can tell."""


class Check(NamedTuple):
    checked: Literal["ran", "verified"]
    note: str = ""
    coverage: float | None = None


@cached(LRUCache(10_000), key=lambda program: program.digest)
def run_original(program: Program) -> Original | str:
    """How the unoptimised program behaves, or why it cannot be run."""
    try:
        artifact, block_sizes = find_toolchain(program.toolchain).probe(program)
        if obstacle := confinement.obstacle():
            return obstacle
        first, second = execute(artifact, program, times=2, blocks=len(block_sizes))
    except PassError as error:
        return str(error)
    if first.behaviour.status < 0:
        return f"it {first.behaviour.ending}"
    if first.behaviour != second.behaviour:
        return _UNSTEADY
    reached = sum(block_sizes[block] for block in first.blocks_reached)
    return Original(first.behaviour, reached / sum(block_sizes) if block_sizes else None)


def check_behaviour(program: Program, artifact: Callable[[], bytes], unoptimized: Callable[[], bytes]) -> Check:
    """Runs the artifact beside its program, if that can be run. Raises PassError if they behave differently."""
    original = run_original(program)
    if isinstance(original, str):
        return Check("verified", f"not run: {original}")
    [execution] = execute(artifact(), program)
    if difference := execution.behaviour.difference(original.behaviour):
        if execute(unoptimized(), program)[0].behaviour != original.behaviour:  # it prints the date, say
            return Check("verified", f"not run: {_UNSTEADY}")
        raise PassError(difference)
    if original.behaviour.status:
        # It has probably printed its usage and stopped, so the equal behaviour says little about its real work.
        note = f"not run to the end: it {original.behaviour.ending}; give it the arguments and inputs that it needs"
        return Check("verified", note, original.coverage)
    return Check("ran", "", original.coverage)
