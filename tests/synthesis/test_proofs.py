"""The solver, the NumPy evaluator and the search's kernels must agree on every operation."""

import numpy as np
import pytest

from passlab.synthesis import solver
from passlab.synthesis.cases import Cases
from passlab.synthesis.functions import Builder
from passlab.synthesis.inputs import draw_inputs
from passlab.synthesis.operations import ARITHMETIC, COMPARISONS
from passlab.synthesis.poison import include_as_llvm
from passlab.synthesis.proofs import Specification, find_counterexample
from passlab.synthesis.search.findings import Findings
from passlab.synthesis.solver import Verdict


def everywhere(builder, result):
    return Specification(builder.function(result), builder.function(builder.true))


def verdict(builder, expected, candidate):
    return find_counterexample(everywhere(builder, expected), builder.function(candidate), 30).verdict


@pytest.mark.parametrize("width", [8, 64])
@pytest.mark.parametrize("operation", [*ARITHMETIC, *COMPARISONS])
def test_the_solver_and_the_evaluator_agree(operation, width):
    builder = Builder([width, width])
    function = builder.function(builder.apply(operation, *builder.arguments))
    inputs = draw_inputs([width, width], 100, (), np.random.default_rng(0))
    inputs = inputs[builder.function(include_as_llvm(builder, function).poison)(inputs) == 0][:6]
    assert len(inputs) == 6
    result = builder.include(function)[-1]
    for (left, right), value in zip(inputs.tolist(), function(inputs).tolist(), strict=True):
        facts = [builder.with_constant("ne", node, known) for node, known in ((0, left), (1, right))]
        differs = builder.negate(builder.any_of([*facts, builder.with_constant("eq", result, value)]))
        assert solver.satisfy(builder.function(differs), 30).verdict is Verdict.IMPOSSIBLE


def test_a_candidate_with_the_right_bits_is_refused_if_it_can_be_poison_or_trap():
    builder = Builder([32, 32])
    x, n = builder.arguments
    zero = builder.constant(0, 32)
    shifted = builder.apply("shl", x, n)
    guarded = builder.apply("select", builder.with_constant("ult", n, 32), shifted, zero)
    assert verdict(builder, guarded, guarded) is Verdict.IMPOSSIBLE
    assert verdict(builder, guarded, shifted) is Verdict.FOUND  # SMT-LIB's own shift gives 0 there.
    quotient = builder.apply("select", builder.with_constant("eq", n, 0), zero, builder.apply("udiv", x, n))
    assert verdict(builder, quotient, quotient) is Verdict.FOUND  # A select does not stop a division from trapping.


def test_a_counterexample_that_no_test_has_joins_the_cases():
    builder = Builder([64])
    is_special = builder.with_constant("eq", builder.with_constant("mul", 0, 0x9E3779B97F4A7C15), 12345)
    specification = everywhere(builder, builder.apply("select", is_special, builder.constant(0, 64), 0))
    findings = Findings(specification, "instructions", Cases.draw(specification, 500, np.random.default_rng(0)))
    identity = builder.function(0)
    assert not len(findings.cases.failures(identity))
    assert findings.submit(identity, "a test", 30) is Verdict.FOUND
    assert findings.cases.failures(identity).tolist() == findings.cases.hard
    assert not findings.proved


@pytest.mark.parametrize("direct_seconds", [0.05, 1])
def test_running_out_of_time_is_no_proof(monkeypatch, direct_seconds):
    monkeypatch.setattr(solver, "_DIRECT_SECONDS", direct_seconds)
    builder = Builder([64, 64])
    x, y = builder.arguments
    both, either = builder.apply("and", x, y), builder.apply("or", x, y)
    only_x, only_y = builder.apply("xor", x, both), builder.apply("xor", y, both)
    product = builder.apply("add", builder.apply("mul", both, either), builder.apply("mul", only_x, only_y))
    specification = everywhere(builder, product)
    findings = Findings(specification, "instructions", Cases.draw(specification, 500, np.random.default_rng(0)))
    candidate = builder.function(builder.apply("mul", x, y))
    assert not len(findings.cases.failures(candidate))
    assert findings.submit(candidate, "a test", 0.2) is Verdict.UNDECIDED
    assert (findings.proved, findings.undecided) == ([], {candidate})


@pytest.mark.parametrize("only", [(0, 0), (1, 0), (200, 0), (0, 1), (37, 128), (255, 255), None])
def test_induction_finds_the_one_input_that_satisfies_a_condition(only):
    builder = Builder([8, 8])
    x, y = only or (1, 1)
    misses = [builder.with_constant("ne", 0, x), builder.with_constant("ne", 1, y)]
    misses += [] if only else [builder.apply("eq", 0, 1)]
    answer = solver._ask_by_induction(builder.function(builder.negate(builder.any_of(misses))), float("inf"))
    assert answer == ((Verdict.FOUND, only) if only else (Verdict.IMPOSSIBLE, ()))
