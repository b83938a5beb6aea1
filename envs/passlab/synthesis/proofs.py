"""Proves that a candidate computes what a definition does, on every input for which that is defined."""

from typing import NamedTuple

from passlab.synthesis.functions import Builder, Function
from passlab.synthesis.poison import include_as_llvm
from passlab.synthesis.solver import Answer, satisfy


class Specification(NamedTuple):
    """What a function must return, and where."""

    result: Function
    defined: Function
    """Gives 1 for the inputs on which the result matters."""


def find_counterexample(specification: Specification, candidate: Function, cpu_seconds: float) -> Answer:
    """Looks for a defined input on which the candidate is wrong, poison or undefined.

    Only the verdict IMPOSSIBLE is a proof.
    """
    builder = Builder(candidate.parameters)
    expected = builder.include(specification.result)[-1]
    defined = builder.include(specification.defined)[-1]
    actual = include_as_llvm(builder, candidate)
    wrong = builder.apply("or", actual.poison, builder.apply("ne", actual.bits, expected))
    return satisfy(builder.function(builder.apply("and", defined, wrong)), cpu_seconds)
