"""Runs a listing on symbolic arguments, which unrolls its loops and turns its branches into selects."""

import functools
from collections import defaultdict
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from passlab.synthesis import intrinsics
from passlab.synthesis.definitions.listings import OVERFLOW_INTRINSICS, Instruction, Listing, Operand, UnsupportedError
from passlab.synthesis.functions import Builder, evaluate_nodes
from passlab.synthesis.inputs import draw_inputs
from passlab.synthesis.operations import sign_bit
from passlab.synthesis.poison import Value, execute, overflows
from passlab.synthesis.proofs import Specification
from passlab.synthesis.solver import Verdict, satisfy

MOST_ITERATIONS = 1024
MOST_STEPS = 200_000
"""The most instructions that a function may have once its loops are unrolled."""
_SAMPLES = 96
_LOOP_PROOF_SECONDS = 30.0
_RETURN = "return"


class _Loop(NamedTuple):
    header: str
    body: list[str | _Loop]
    blocks: frozenset[str]


class _State(NamedTuple):
    """The variables and registers on the paths that meet some conditions."""

    conditions: tuple[int, ...]
    values: dict[str, Value]


def _shared_conditions(first: _State, second: _State) -> int:
    """How many conditions the two states met before they parted."""
    shared = min(len(first.conditions), len(second.conditions))
    while first.conditions[:shared] != second.conditions[:shared]:
        shared -= 1
    return shared


def _schedule(graph: Any, order: list[str]) -> list[str | _Loop]:
    """The blocks and loops of a control-flow graph, each after all of those that lead to it."""
    components = nx.condensation(graph)
    schedule: list[str | _Loop] = []
    for component in nx.topological_sort(components):
        blocks = components.nodes[component]["members"]
        header = min(blocks, key=order.index)
        if len(blocks) > 1 or graph.has_edge(header, header):
            schedule.append(_Loop(header, _schedule(graph.subgraph(blocks - {header}), order), frozenset(blocks)))
        else:
            schedule.append(header)
    return schedule


class _Unroller:
    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._builder = Builder([parameter.width for parameter in listing.parameters])
        self._waiting: dict[str, list[_State]] = defaultdict(list)
        self._undefined = self._builder.false
        self._conjunctions: dict[tuple[int, ...], int] = {(): self._builder.true}
        self._steps = 0
        # Concrete inputs show cheaply that a loop can go round again, so the solver is mostly asked only at its end.
        self._samples = draw_inputs(self._builder.parameters, _SAMPLES, (), np.random.default_rng(0))
        self._sample_values: list[NDArray[Any]] = []

    def run(self) -> Specification:
        builder = self._builder
        listing = self._listing
        values = {name: Value(builder.constant(0, width), builder.true) for name, width in listing.variables.items()}
        for parameter, argument in zip(listing.parameters, builder.arguments, strict=True):
            values[parameter.text] = Value(argument, builder.false)
        entry = next(iter(listing.blocks))
        self._waiting[entry].append(_State((), values))
        graph = nx.DiGraph({label: block[-1].labels for label, block in listing.blocks.items()})
        order = list(nx.dfs_preorder_nodes(graph, entry))
        self._follow(_schedule(graph.subgraph(order), order))
        if not self._waiting[_RETURN]:
            raise UnsupportedError("it never returns")
        result = self._merge(self._waiting[_RETURN]).values[_RETURN]
        defined = builder.negate(builder.apply("or", self._undefined, result.poison))
        return Specification(builder.function(result.bits), builder.function(defined))

    def _follow(self, schedule: list[str | _Loop]) -> None:
        for item in schedule:
            if isinstance(item, _Loop):
                self._repeat(item)
            elif states := self._waiting.pop(item, None):
                self._run_block(item, self._merge(states))

    def _repeat(self, loop: _Loop) -> None:
        location = next((step.location for step in self._listing.blocks[loop.header] if step.location), "")
        for iteration in range(MOST_ITERATIONS + 2):
            states = [state for block in sorted(loop.blocks) for state in self._waiting[block]]
            if not states or (iteration and not self._is_reachable(states, location)):
                for block in loop.blocks:
                    del self._waiting[block]
                return
            if self._steps > MOST_STEPS:
                raise UnsupportedError(f"this loop unrolls to more than {MOST_STEPS:,} instructions", location)
            self._follow([loop.header, *loop.body])
        raise UnsupportedError(f"this loop is unbounded, or can run more than {MOST_ITERATIONS:,} times", location)

    def _is_reachable(self, states: list[_State], location: str) -> bool:
        """Whether some input reaches one of the states without undefined behaviour on the way."""
        builder = self._builder
        reached = builder.any_of(self._all_of(state.conditions) for state in states)
        condition = builder.apply("and", reached, builder.negate(self._undefined))
        evaluate_nodes(builder.nodes, self._samples, self._sample_values)
        if self._sample_values[condition].any():
            return True
        answer = satisfy(builder.function(condition), _LOOP_PROOF_SECONDS)
        if answer.verdict is Verdict.UNDECIDED:
            raise UnsupportedError("the solver cannot show that this loop is bounded: give it a counter", location)
        if answer.verdict is Verdict.FOUND:
            self._samples = np.concatenate([self._samples, np.array([answer.arguments], np.uint64)])
            self._sample_values = []
        return answer.verdict is Verdict.FOUND

    def _all_of(self, conditions: tuple[int, ...]) -> int:
        """The conjunction, made of selects, because a condition may be poison where an earlier one is false."""
        known = len(conditions)
        while conditions[:known] not in self._conjunctions:
            known -= 1
        result = self._conjunctions[conditions[:known]]
        for condition in conditions[known:]:
            result = self._builder.apply("select", result, condition, self._builder.false)
        self._conjunctions[conditions] = result
        return result

    def _merge(self, states: list[_State]) -> _State:
        """One state for several that exclude each other. Those that parted last are joined first."""
        stack: list[_State] = []
        for state in sorted(states, key=lambda state: state.conditions):
            while len(stack) > 1 and _shared_conditions(stack[-2], stack[-1]) >= _shared_conditions(stack[-1], state):
                stack.append(self._join(stack.pop(), stack.pop()))
            stack.append(state)
        return functools.reduce(self._join, reversed(stack))

    def _join(self, *pair: _State) -> _State:
        builder = self._builder
        first, second = sorted(pair, key=lambda state: len(state.conditions))
        shared = _shared_conditions(first, second)
        in_first = self._all_of(first.conditions[shared:])
        in_second = self._all_of(second.conditions[shared:])
        conditions = first.conditions[:shared]
        if in_second != builder.negate(in_first):
            conditions += (builder.apply("select", in_first, builder.true, in_second),)
        values = {}
        for name, value in first.values.items():
            other = second.values.get(name)
            if other == value:
                values[name] = value
            elif other is not None:
                bits = builder.apply("select", in_first, value.bits, other.bits)
                values[name] = Value(bits, builder.apply("select", in_first, value.poison, other.poison))
        return _State(conditions, values)

    def _read(self, operand: Operand, state: _State) -> Value:
        builder = self._builder
        if operand.text.startswith("%"):
            return state.values[operand.text]
        if operand.text in ("poison", "undef"):
            return Value(builder.constant(0, operand.width), builder.true)
        number = int({"true": "1", "false": "0"}.get(operand.text, operand.text))
        return Value(builder.constant(number, operand.width), builder.false)

    def _forbid(self, condition: int, state: _State) -> None:
        """Records that the function is undefined if it reaches the state while the condition holds."""
        if condition != self._builder.false:
            here = self._builder.apply("and", self._all_of(state.conditions), condition)
            self._undefined = self._builder.apply("or", self._undefined, here)

    def _run_block(self, label: str, state: _State) -> None:
        builder = self._builder
        *instructions, last = self._listing.blocks[label]
        self._steps += len(instructions) + 1
        for instruction in instructions:
            if instruction.opcode != "phi":  # A phi gets its value on the way in.
                self._run_instruction(instruction, state)
        operands = [self._read(operand, state) for operand in last.operands]
        if last.opcode == "unreachable":
            self._forbid(builder.true, state)
        elif last.opcode == "ret":
            self._waiting[_RETURN].append(_State(state.conditions, {_RETURN: operands[0]}))
        elif not operands:
            self._jump(label, last.labels[0], state, [])
        else:
            self._forbid(operands[0].poison, state)
            if last.opcode == "br":
                default = last.labels[1]
                tests = [(operands[0].bits, last.labels[0])]
            else:
                default, *targets = last.labels
                matches = [builder.apply("eq", operands[0].bits, case.bits) for case in operands[1:]]
                tests = list(zip(matches, targets, strict=True))
            failed: list[int] = []
            for test, target in tests:
                self._jump(label, target, state, [*failed, test])
                failed.append(builder.negate(test))
            self._jump(label, default, state, failed)

    def _jump(self, source: str, target: str, state: _State, conditions: list[int]) -> None:
        if self._builder.false in conditions:
            return
        values = dict(state.values)
        for phi in self._listing.blocks[target]:
            if phi.opcode == "phi":
                values[phi.register] = self._read(phi.operands[phi.labels.index(source)], state)
        open_conditions = (condition for condition in conditions if condition != self._builder.true)
        self._waiting[target].append(_State((*state.conditions, *open_conditions), values))

    def _run_instruction(self, instruction: Instruction, state: _State) -> None:
        builder = self._builder
        opcode = instruction.opcode
        register = instruction.register
        if opcode == "extractvalue":
            pair, index = instruction.operands
            state.values[register] = state.values[f"{pair.text}[{index.text}]"]
            return
        operands = [self._read(operand, state) for operand in instruction.operands]
        bits = [operand.bits for operand in operands]
        if opcode in ("load", "freeze"):
            state.values[register] = operands[0] if opcode == "load" else Value(bits[0], builder.false)
        elif opcode == "store":
            state.values[instruction.operands[1].text] = operands[0]
        elif opcode == "assume":
            self._forbid(builder.apply("or", operands[0].poison, builder.negate(bits[0])), state)
        elif opcode in OVERFLOW_INTRINSICS:
            poison = builder.any_of(operand.poison for operand in operands)
            operation = opcode[1:4]
            overflow = overflows(builder, operation, bits[0], bits[1], signed=opcode.startswith("s"))
            state.values[f"{register}[0]"] = Value(builder.apply(operation, *bits), poison)
            state.values[f"{register}[1]"] = Value(overflow, poison)
        elif opcode in (*intrinsics.EXPANSIONS, "scmp", "ucmp"):
            state.values[register] = self._call(opcode, operands, instruction.widths[0])
        else:
            operation = instruction.words[-1] if opcode == "icmp" else opcode
            state.values[register], undefined = execute(
                builder, operation, operands, instruction.widths[-1], instruction.words
            )
            self._forbid(undefined, state)

    def _call(self, name: str, operands: list[Value], width: int) -> Value:
        builder = self._builder
        bits = [operand.bits for operand in operands]
        causes = [operand.poison for operand in operands]
        if name in ("ctlz", "cttz", "abs"):  # Their last operand says whether one special input gives poison.
            special = builder.with_constant("eq", bits[0], sign_bit(width) if name == "abs" else 0)
            causes.append(builder.apply("and", special, bits.pop()))
        if name in ("scmp", "ucmp"):
            result = intrinsics.three_way(builder, "slt" if name == "scmp" else "ult", bits[0], bits[1], width)
        else:
            result = intrinsics.EXPANSIONS[name](builder, *bits)
        return Value(result, builder.any_of(causes))


def unroll(listing: Listing) -> Specification:
    """What the listing returns, and where it is defined. Raises UnsupportedError unless each loop is bounded."""
    return _Unroller(listing).run()
