"""Checks that an optimised module still does what its program did."""

from collections.abc import Callable

from cachetools import LRUCache, cached

from passlab.compilers.clang.builder import Builder
from passlab.compilers.modules import PassError
from passlab.measure.execution import Behaviour, execute
from passlab.programs.program import Program
from passlab.system import confinement

_UNSTEADY = "it behaves differently from one run to the next"


def _original(program: Program) -> tuple[bytes, bool, str]:
    """The unoptimised program in a form that can be linked, whether it has a main, and its target."""
    if program.compiler:
        builder = Builder(program.bitcode, program.compiler)
        return builder.unoptimised_object(), "main" in builder.baseline.exported, builder.target
    from passlab.compilers.llvm10.module import LlvmModule

    module = LlvmModule(program.bitcode)
    return program.bitcode, module.defines("main"), module.triple


@cached(LRUCache(10_000), key=lambda program: program.digest)
def expected_behaviour(program: Program) -> Behaviour | str:
    """How the unoptimised program behaves, or why it cannot be run."""
    original, has_main, triple = _original(program)
    if not has_main:
        return "it has no main"
    if triple and not (triple.startswith("x86_64") and "linux" in triple):
        return f"it is for {triple}"
    if obstacle := confinement.obstacle():
        return obstacle
    try:
        first, second = (execution.behaviour for execution in execute(original, program.invocation, 2))
    except PassError as error:
        return str(error)
    if first.status < 0:
        return f"it {first.ending}"
    return first if first == second else _UNSTEADY


def check_behaviour(program: Program, bitcode: Callable[[], bytes]) -> str:
    """Returns "" if the module ran like its program, or else why it could not be run.

    Raises PassError if it ran differently.
    """
    expected = expected_behaviour(program)
    if isinstance(expected, str):
        return expected
    difference = execute(bitcode(), program.invocation)[0].behaviour.difference(expected)
    if not difference:
        return ""
    if execute(_original(program)[0], program.invocation)[0].behaviour != expected:  # it prints the date, say
        return _UNSTEADY
    raise PassError(difference)
