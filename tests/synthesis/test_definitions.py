"""What a C function means to synthesis, checked against the compiled function, and what is refused."""

import numpy as np
import pytest

from passlab.errors import InputError, PasslabError
from passlab.synthesis.definitions.reader import read_definition, unrolled
from passlab.synthesis.functions import Builder
from passlab.synthesis.native import run_and_time
from passlab.synthesis.poison import with_guarded_divisions
from passlab.synthesis.proofs import find_counterexample
from passlab.synthesis.solver import Verdict

INT_MIN = 2**31


@pytest.fixture
def read(tmp_path):
    def read(code, name="f"):
        (tmp_path / "my spec.c").write_text(f"#include <stdint.h>\n{code}\n")
        return read_definition(tmp_path / "my spec.c", name)

    return read


@pytest.mark.parametrize(
    "code",
    [
        "int8_t f(int8_t a, uint16_t b, int32_t c, uint64_t d) { return b ? c / b + d % b : c % a >> (a & 7); }",
        "inline _Bool f(_Bool on, char c) { switch (c) { case -1: case 3: return on; case 9: c++; default: break; }"
        " return on && c > 9 || c < -5; }\nint other(void); int main(void) { return other(); }",
        "int f(uint8_t x, uint8_t y) { int n = 0; while (x) { for (int i = 0; i < 3; i++) { if (y >> i & 1) continue;"
        " if (n > 9) goto out; n += i; } x >>= 1; } out: return n; }",
        "uint64_t f(uint64_t a, int64_t b) { return (unsigned __int128)a * b >> 64 ^ (__int128)b / 7; }",
        "uint16_t f(uint16_t a, uint16_t b) { uint16_t r; return __builtin_mul_overflow(a, b, &r) ? a >> b : r; }",
        "uint64_t f(uint64_t x, uint32_t y) { return __builtin_popcountll(x) + 67 * __builtin_clz(y)"
        " + 4099 * __builtin_ctzll(x) + __builtin_bswap64(x) + __builtin_bitreverse32(y) + __builtin_abs(y)"
        " + __builtin_rotateleft32(y, x) + __builtin_elementwise_add_sat((int)x, (int)y); }",
    ],
)
def test_the_unrolled_function_and_its_ir_and_c_match_the_compiled_definition(read, code):
    definition = read(code)
    function = with_guarded_divisions(definition.specification.result)
    no_inputs = np.zeros((0, len(function.parameters)), np.uint64)
    assert run_and_time(definition, [function], no_inputs, seed=0).inputs > 10_000


def test_running_catches_a_wrong_function(read):
    definition = read("unsigned f(unsigned x) { return x == 77 ? 0 : x; }")
    builder = Builder([32])
    with pytest.raises(PasslabError, match=r"differs from the definition on \[77\]"):
        run_and_time(definition, [builder.function(0)], np.array([[77]], np.uint64), seed=0)


@pytest.mark.parametrize(
    ("body", "defined", "undefined"),
    [
        ("return a + b;", (INT_MIN - 2, 1), (INT_MIN - 1, 1)),
        ("return a - b;", (2**32 - 1, INT_MIN), (0, INT_MIN)),
        ("return a * b;", (46340, 46340), (46341, 46341)),
        ("return a << b;", (1, 31), (1, 32)),
        ("return a / b;", (INT_MIN, 1), (INT_MIN, 2**32 - 1)),
        ("int unused = a % b; return 1;", (1, 1), (1, 0)),
        ("return b < 32 ? a >> b : 0;", (1, 40), (1, 2**32 - 1)),
        ("if (a + 1 > b) return 1; return 1;", (1, 1), (INT_MIN - 1, 1)),
        ("int r; if (a) r = b; return r;", (1, 0), (0, 0)),
        ("__builtin_assume(a < b); return 0;", (1, 2), (2, 2)),
        ("return __builtin_ctz(a);", (8, 0), (0, 0)),
    ],
)
def test_where_a_function_is_defined(read, body, defined, undefined):
    specification = read(f"int f(int a, int b) {{ {body} }}").specification
    assert specification.defined(np.array([defined, undefined], np.uint64)).tolist() == [1, 0]


def test_clangs_own_code_is_proved_like_any_candidate(read):
    definition = read("int f(int a, int b) { if (a < b) return -1; return a > b; }")
    assert not definition.baseline.straight_line
    optimised = unrolled(definition.baseline.module, "f")
    assert find_counterexample(definition.specification, optimised, 30).verdict is Verdict.IMPOSSIBLE


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("int g;\nint f(int x) {\n return x + g; }", "c:4: .* memory"),
        ("int f(int x) {\n int t[2];\n t[0] = x;\n return t[0]; }", "c:4: .* memory"),
        ("int f(int x) {\n return *(char *)&x; }", "c:3: .* memory"),
        ("int f(int x) {\n volatile int y = x;\n return y; }", "c:3: .* memory"),
        ("int f(int *x) { return *x; }", "c:2: .* pointer"),
        ("int g(int);\nint f(int x) {\n return g(x); }", "c:4: .* calls g"),
        ('int f(int x) {\n __asm__("nop");\n return x; }', "c:3: .* assembly"),
        ("int f(int x) {\n return x * 0.5; }", "c:3: .* floating point"),
        ("float f(int x) { return x; }", "c:2: .* floating point"),
        (
            "unsigned f(unsigned x) {\n x++;\n while (x > 1) x = x % 2 ? 3 * x + 1 : x / 2 + 3;\n return x; }",
            "c:4: .* unb",
        ),
        ("unsigned f(unsigned x) {\n while (x == 123456789) {}\n return x; }", "c:3: .* unbounded"),
        ("int f(int a, int b, int c, int d, int e) { return a; }", "5 parameters"),
        ("void f(int a) {}", "result is not an integer"),
        ("int f(int a) { return a }", "c:2:.* expected ';'"),
        ("int ff(int a) { return a; }", "did you mean 'ff'"),
    ],
)
def test_what_is_not_pure_integer_code_is_refused_with_its_line(read, code, cause):
    with pytest.raises(InputError, match=cause):
        read(code)


def test_clangs_count_leaves_out_what_only_an_assumption_needs(read):
    baseline = read("int f(int a, int b) { __builtin_assume(a * b > 7); return a ^ b; }").baseline
    assert (baseline.instructions, baseline.straight_line) == (1, True)
