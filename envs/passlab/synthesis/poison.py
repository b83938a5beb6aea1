"""LLVM's rules for when an instruction gives poison, and when it has undefined behaviour."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from passlab.synthesis.functions import Builder, Function
from passlab.synthesis.operations import DIVISIONS, SHIFTS, sign_bit


class Value(NamedTuple):
    """An LLVM value as two nodes of a builder."""

    bits: int
    poison: int
    """The condition under which the value is poison, and its bits mean nothing."""


def overflows(builder: Builder, operation: str, left: int, right: int, signed: bool) -> int:
    """The condition under which the true sum, difference or product does not fit its operands' width."""
    result = builder.apply(operation, left, right)
    if operation == "mul":
        extension = "sext" if signed else "zext"
        double = 2 * builder.width(left)
        wide_left, wide_right, wide_result = (builder.apply(extension, n, width=double) for n in (left, right, result))
        return builder.apply("ne", builder.apply("mul", wide_left, wide_right), wide_result)
    if not signed:
        return builder.apply("ult", result, left) if operation == "add" else builder.apply("ult", left, right)
    # Adding a negative number, or subtracting a positive one, must lower the result, and nothing else may.
    should_fall = builder.with_constant("slt" if operation == "add" else "sgt", right, 0)
    return builder.apply("xor", should_fall, builder.apply("slt", result, left))


def division_traps(builder: Builder, operation: str, dividend: int, divisor: int) -> int:
    """The condition under which a division is by zero, or is the signed one whose quotient does not fit."""
    by_zero = builder.with_constant("eq", divisor, 0)
    if operation in ("udiv", "urem"):
        return by_zero
    is_smallest = builder.with_constant("eq", dividend, sign_bit(builder.width(dividend)))
    return builder.apply("or", by_zero, builder.apply("and", is_smallest, builder.with_constant("eq", divisor, -1)))


def execute(
    builder: Builder, operation: str, operands: Sequence[Value], width: int, flags: Collection[str] = ()
) -> tuple[Value, int]:
    """An instruction's value, and the condition under which running it is undefined behaviour.

    Of the flags only `nsw` is followed. Ignoring the others counts more inputs as defined, which is safe for a
    definition, and the code that passlab writes has no flags.
    """
    bits = [operand.bits for operand in operands]
    result = builder.apply(operation, *bits, width=width)
    if operation == "select":
        condition, chosen, otherwise = operands
        arm_is_poison = builder.apply("select", condition.bits, chosen.poison, otherwise.poison)
        return Value(result, builder.apply("or", condition.poison, arm_is_poison)), builder.false
    causes = [operand.poison for operand in operands]
    undefined = builder.false
    if operation in SHIFTS:
        causes.append(builder.with_constant("uge", bits[1], builder.width(result)))
    elif operation in DIVISIONS:
        hazards = [operands[1].poison, division_traps(builder, operation, *bits)]
        if operation in ("sdiv", "srem"):  # A poison dividend may be the smallest number.
            hazards.append(builder.apply("and", operands[0].poison, builder.with_constant("eq", bits[1], -1)))
        undefined = builder.any_of(hazards)
    elif "nsw" in flags and operation in ("add", "sub", "mul"):
        causes.append(overflows(builder, operation, bits[0], bits[1], signed=True))
    return Value(result, builder.any_of(causes)), undefined


def include_as_llvm(builder: Builder, function: Function) -> Value:
    """Copies a function into the builder. Its result counts as poison too if any instruction is undefined."""
    values: list[Value] = []
    hazards = []
    for node in function.nodes:
        if node.operands:
            value, undefined = execute(builder, node.operation, [values[index] for index in node.operands], node.width)
            values.append(value)
            hazards.append(undefined)
        elif node.operation == "constant":
            values.append(Value(builder.constant(node.value, node.width), builder.false))
        else:
            values.append(Value(builder.arguments[node.value], builder.false))
    return Value(values[-1].bits, builder.any_of([values[-1].poison, *hazards]))


def with_guarded_divisions(function: Function) -> Function:
    """The same function, but dividing by 1 wherever it would trap, as it may once its branches are gone."""
    builder = Builder(function.parameters)
    positions = builder.include(function)
    for index, node in enumerate(function.nodes):
        if node.operands:
            operands = [positions[operand] for operand in node.operands]
            if node.operation in DIVISIONS:
                traps = division_traps(builder, node.operation, *operands)
                operands[1] = builder.apply("select", traps, builder.constant(1, node.width), operands[1])
            positions[index] = builder.apply(node.operation, *operands, width=node.width)
    return builder.function(positions[-1])
