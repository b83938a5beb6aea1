"""Asks the SMT solver Bitwuzla whether any input satisfies a condition."""

import time
from enum import Enum
from typing import Any, NamedTuple

import bitwuzla
import numpy as np
from bitwuzla import Kind

from passlab.synthesis.functions import Builder, Function
from passlab.synthesis.operations import COMPARISONS

_KINDS = {
    "add": Kind.BV_ADD,
    "sub": Kind.BV_SUB,
    "mul": Kind.BV_MUL,
    "and": Kind.BV_AND,
    "or": Kind.BV_OR,
    "xor": Kind.BV_XOR,
    "shl": Kind.BV_SHL,
    "lshr": Kind.BV_SHR,
    "ashr": Kind.BV_ASHR,
    "udiv": Kind.BV_UDIV,
    "urem": Kind.BV_UREM,
    "sdiv": Kind.BV_SDIV,
    "srem": Kind.BV_SREM,
    "eq": Kind.EQUAL,
    "ne": Kind.DISTINCT,
    "ult": Kind.BV_ULT,
    "ule": Kind.BV_ULE,
    "slt": Kind.BV_SLT,
    "sle": Kind.BV_SLE,
}

_DIRECT_SECONDS = 1.5


class Verdict(Enum):
    IMPOSSIBLE = "no input satisfies the condition"
    FOUND = "an input satisfies it"
    UNDECIDED = "the solver ran out of time, which shows nothing"


class Answer(NamedTuple):
    verdict: Verdict
    arguments: tuple[int, ...] = ()
    """The input that was found."""


def _term(terms: Any, function: Function, arguments: list[Any]) -> Any:
    """The function's result as a bit-vector term."""
    one = terms.mk_bv_one(terms.mk_bv_sort(1))
    zero = terms.mk_bv_zero(terms.mk_bv_sort(1))
    made: list[Any] = []
    for node in function.nodes:
        operands = [made[operand] for operand in node.operands]
        if node.operation == "argument":
            term = arguments[node.value]
        elif node.operation == "constant":
            term = terms.mk_bv_value(terms.mk_bv_sort(node.width), str(node.value), 10)
        elif node.operation == "select":
            term = terms.mk_term(Kind.ITE, [terms.mk_term(Kind.EQUAL, [operands[0], one]), *operands[1:]])
        elif node.operation == "trunc":
            term = terms.mk_term(Kind.BV_EXTRACT, operands, [node.width - 1, 0])
        elif node.operation in ("zext", "sext"):
            kind = Kind.BV_ZERO_EXTEND if node.operation == "zext" else Kind.BV_SIGN_EXTEND
            term = terms.mk_term(kind, operands, [node.width - function.nodes[node.operands[0]].width])
        else:
            term = terms.mk_term(_KINDS[node.operation], operands)
        made.append(terms.mk_term(Kind.ITE, [term, one, zero]) if node.operation in COMPARISONS else term)
    return made[-1]


def _ask(condition: Function, deadline: float, abstract_products: bool) -> Answer:
    terms = bitwuzla.TermManager()
    options = bitwuzla.Options()
    options.set(bitwuzla.Option.PRODUCE_MODELS, True)
    options.set(bitwuzla.Option.ABSTRACTION, abstract_products)
    solver = bitwuzla.Bitwuzla(terms, options)
    solver.configure_terminator(lambda: time.process_time() >= deadline)
    arguments = [terms.mk_const(terms.mk_bv_sort(width)) for width in condition.parameters]
    one = terms.mk_bv_one(terms.mk_bv_sort(1))
    solver.assert_formula(terms.mk_term(Kind.EQUAL, [_term(terms, condition, arguments), one]))
    result = solver.check_sat()
    if result == bitwuzla.Result.UNSAT:
        return Answer(Verdict.IMPOSSIBLE)
    if result == bitwuzla.Result.SAT:
        return Answer(Verdict.FOUND, tuple(int(solver.get_value(argument).value(10)) for argument in arguments))
    return Answer(Verdict.UNDECIDED)


def _include_with_highest_bit(builder: Builder, condition: Function, parameter: int, place: int, bit: int) -> int:
    """The condition on inputs that have `bit` at a place of one parameter, and only zeros above it and after it."""
    arguments = list(builder.arguments[:parameter])
    low_bits = builder.with_constant("and", builder.arguments[parameter], (1 << place) - 1)
    arguments.append(builder.with_constant("or", low_bits, bit << place))
    arguments += [builder.constant(0, width) for width in condition.parameters[parameter + 1 :]]
    nodes = enumerate(condition.nodes)
    replacements = {index: arguments[node.value] for index, node in nodes if node.operation == "argument"}
    return builder.include(condition, replacements)[-1]


def _ask_by_induction(condition: Function, deadline: float) -> Answer:
    """Takes the arguments as one long number, and asks about each place of its highest one in turn.

    Each question may assume that the same input without that bit does not satisfy the condition, since the earlier
    questions have shown it. That makes sums of bits, such as a population count, far easier to compare.
    """
    zeros = (0,) * len(condition.parameters)
    if condition(np.array([zeros], np.uint64))[0]:
        return Answer(Verdict.FOUND, zeros)
    for parameter, width in enumerate(condition.parameters):
        for place in range(width):
            builder = Builder(condition.parameters)
            with_bit, without_bit = (_include_with_highest_bit(builder, condition, parameter, place, b) for b in (1, 0))
            step = builder.function(builder.apply("and", with_bit, builder.negate(without_bit)))
            verdict, arguments = _ask(step, deadline, abstract_products=False)
            if verdict is Verdict.FOUND:
                highest = arguments[parameter] % (1 << place) | 1 << place
                return Answer(verdict, (*arguments[:parameter], highest, *zeros[parameter + 1 :]))
            if verdict is not Verdict.IMPOSSIBLE:
                return Answer(Verdict.UNDECIDED)
    return Answer(Verdict.IMPOSSIBLE)


def satisfy(condition: Function, cpu_seconds: float) -> Answer:
    """Looks for arguments on which a function with a one-bit result gives 1."""
    began = time.process_time()
    answer = _ask(condition, began + min(cpu_seconds, _DIRECT_SECONDS), abstract_products=True)
    if answer.verdict is Verdict.UNDECIDED and cpu_seconds > _DIRECT_SECONDS:
        return _ask_by_induction(condition, began + cpu_seconds)
    return answer
