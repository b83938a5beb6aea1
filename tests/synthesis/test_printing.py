"""Random programs of every operation and width must compute the same as IR, as C and in the evaluator."""

import numpy as np
import pytest

from passlab.synthesis.definitions.reader import read_definition
from passlab.synthesis.definitions.signatures import CType, Signature
from passlab.synthesis.functions import Builder
from passlab.synthesis.inputs import draw_inputs
from passlab.synthesis.native import run_and_time
from passlab.synthesis.operations import ARITHMETIC, COMPARISONS, DIVISIONS, SHIFTS
from passlab.synthesis.poison import with_guarded_divisions
from passlab.synthesis.printing import to_c_file

TYPES = CType("int8_t", 8, True), CType("uint16_t", 16, False), CType("int", 32, True), CType("uint64_t", 64, False)
SIGNATURE = Signature("f", TYPES[3], TYPES, ("a", "t1", "c", "d"))


def random_function(random):
    """It adds up the results of all its instructions, so that none can be wrong unnoticed."""
    builder = Builder([type.width for type in TYPES])
    values = list(builder.arguments)
    total = builder.constant(0, 64)

    def resized(node, width):
        cast = "trunc" if builder.width(node) > width else random.choice(["zext", "sext"]).item()
        return builder.apply(cast, node, width=width)

    def operand(width):
        if random.random() < 0.3:
            return builder.constant(int(random.choice([0, 1, -1, -5, 200, -(2**40)])), width)
        return resized(int(random.choice(values)), width)

    for operation in random.permutation([*ARITHMETIC, *COMPARISONS] * 4).tolist():
        widths = [8, 16, 32, 64, 128, 13, 33] + ([] if operation in (*SHIFTS, *DIVISIONS) else [1])
        width = int(random.choice(widths))
        left, right = operand(width), operand(width)
        if operation in SHIFTS:
            right = builder.with_constant("urem", right, width)
        values.append(builder.apply(operation, left, right))
        total = builder.apply("add", builder.with_constant("mul", total, 31), resized(values[-1], 64))
    return with_guarded_divisions(builder.function(total))


@pytest.mark.parametrize("seed", range(3))
def test_the_c_that_is_written_reads_back_as_the_same_function(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("passlab.synthesis.native._MOST_INPUTS", 500)
    random = np.random.default_rng(seed)
    function = random_function(random)
    (tmp_path / "f.c").write_text(to_c_file(function, SIGNATURE))
    definition = read_definition(tmp_path / "f.c", "f")
    inputs = draw_inputs(function.parameters, 500, (), random)
    assert definition.specification.defined(inputs).all()
    assert (definition.specification.result(inputs) == function(inputs)).all()
    run_and_time(definition, [function], inputs, seed)
