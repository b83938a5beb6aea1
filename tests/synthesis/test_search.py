import pytest

from passlab.errors import InputError
from passlab.sandbox.sandbox import Limits, Sandbox
from passlab.synthesis.definitions.reader import read_definition
from passlab.synthesis.networks import search as network_search
from passlab.synthesis.networks.execution import runnable, try_sort
from passlab.synthesis.networks.networks import Network, all_permutations
from passlab.synthesis.search import sketches
from passlab.synthesis.search.rounds import search

pytestmark = pytest.mark.slow  # The first test compiles the kernels.


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(Limits(deadline=500, toolchains=())) as sandbox:
        yield sandbox


@pytest.fixture
def search_until(tmp_path, sandbox):
    def search_until(code, is_done, cost="instructions"):
        (tmp_path / "spec.c").write_text(f"#include <stdint.h>\n{code}")
        rounds = search(read_definition(tmp_path / "spec.c", "f"), sandbox, 400, cost=cost)
        return next(findings for findings in rounds if findings.proved and is_done(findings.best))

    return search_until


def test_a_constant_that_is_not_in_the_definition_is_found(search_until):
    code = "uint64_t f(uint64_t x) { uint64_t r = x; for (int i = 1; i < 3; i++) r += x << 3 * i; return r ^ x ^ x; }"
    best = search_until(code, lambda best: len(best.instructions) == 1).best
    assert [node.value for node in best.nodes if node.operation == "constant"] == [73]


def test_only_the_defined_inputs_must_match(search_until):
    code = "uint8_t f(uint8_t x, uint8_t n) { if (!n || n & (n - 1)) __builtin_unreachable(); return x - x / n * n; }"
    findings = search_until(code, lambda best: len(best.instructions) == 1)
    assert findings.best.instructions[0].operation == "urem"
    quickest = search_until(code, lambda best: "div" not in str(best) and "rem" not in str(best), cost="latency").best
    assert "and" in [node.operation for node in quickest.instructions]


def test_annealing_finds_a_program_too_long_to_enumerate(search_until):
    code = "uint8_t f(uint8_t x) { int r = 0; for (int i = 0; i < 8; i++) r |= (x >> i & 1) << (i ^ 2); return r; }"
    assert search_until(code, lambda best: len(best.instructions) <= 5).proved[-1].origin != "clang -O3"


def test_a_function_that_is_never_defined_is_refused(search_until):
    with pytest.raises(InputError, match="no input was found"):
        search_until("int f(int x) { int sum; sum += x; return sum; }", bool)


@pytest.mark.parametrize(("inputs", "median", "optimum"), [(2, False, 1), (8, False, 19), (4, True, 5), (7, True, 13)])
def test_networks_reach_the_optimum(sandbox, inputs, median, optimum):
    *_, (network, _) = network_search.search(inputs, median, sandbox, 400, seed=0)
    assert len(network.swaps) == optimum
    assert network.is_correct()
    assert not Network(inputs, network.swaps[:-1], median).is_correct()
    cases = all_permutations(inputs)
    assert try_sort(runnable(network), cases, network.places)[0] == len(cases)


def test_the_solver_packs_a_table_into_a_constant(monkeypatch):
    monkeypatch.setattr(sketches, "_SOLVER_SECONDS", 1.5)
    primes = [(number, int(number in (2, 3, 5, 7))) for number in range(8)]
    assert sketches.solve_constants(("table", "and"), 8, primes) == (0b10101100, 1)
    assert sketches.solve_constants(("table", "and"), 8, [(8, 0)]) is None
