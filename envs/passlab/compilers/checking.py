"""Checks that an optimised module still does what its program did."""

from cachetools import LRUCache, cached

from passlab.compilers import confinement
from passlab.compilers.modules import PassError
from passlab.compilers.running import Behaviour, execute
from passlab.programs.program import Program

_UNSTEADY = "it behaves differently from one run to the next"


@cached(LRUCache(10_000), key=lambda program: program.digest)
def expected_behaviour(program: Program) -> Behaviour | str:
    """How the unoptimised program behaves, or why it cannot be run."""
    from passlab.compilers.llvm.module import LlvmModule

    module = LlvmModule(program.bitcode)
    if not module.defines("main"):
        return "it has no main"
    if module.triple and not (module.triple.startswith("x86_64") and "linux" in module.triple):
        return f"it is for {module.triple}"
    if obstacle := confinement.obstacle():
        return obstacle
    try:
        first, second = (execution.behaviour for execution in execute(program.bitcode, program.invocation, 2))
    except PassError as error:
        return str(error)
    if first.status < 0:
        return f"it {first.ending}"
    return first if first == second else _UNSTEADY


def check_behaviour(program: Program, bitcode: bytes) -> str:
    """Returns "" if the module ran like its program, or else why it could not be run.

    Raises PassError if it ran differently.
    """
    expected = expected_behaviour(program)
    if isinstance(expected, str):
        return expected
    difference = execute(bitcode, program.invocation)[0].behaviour.difference(expected)
    if not difference:
        return ""
    if execute(program.bitcode, program.invocation)[0].behaviour != expected:  # it prints the date, say
        return _UNSTEADY
    raise PassError(difference)
