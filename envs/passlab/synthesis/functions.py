"""A straight-line function of integers, and the builder that makes one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from passlab.synthesis.operations import CASTS, COMMUTATIVE, COMPARISONS, MIRRORED, SHIFTS, all_ones, compute

Inputs = NDArray[np.uint64]
"""A row for each test case and a column for each parameter. Signed values are stored as their unsigned bits."""
_OPPOSITES = {"eq": "ne", "ne": "eq", "ult": "uge", "ule": "ugt", "slt": "sge", "sle": "sgt"}


class Node(NamedTuple):
    """An argument, a constant or an instruction."""

    operation: str
    width: int
    operands: tuple[int, ...] = ()
    """The positions of earlier nodes."""
    value: int = 0
    """A constant's bits, or an argument's position among the parameters."""


def evaluate_nodes(nodes: Sequence[Node], inputs: Inputs, values: list[NDArray[Any]]) -> None:
    """Appends to `values` the values, on every test case, of each node that it does not cover yet."""
    for node in nodes[len(values) :]:
        dtype = object if node.width > 64 else np.uint64
        if node.operation == "argument":
            values.append(inputs[:, node.value])
        elif node.operation == "constant":
            values.append(np.full(len(inputs), node.value, dtype))
        else:
            operands = [values[operand] for operand in node.operands]
            if node.width > 64:
                operands = [operand.astype(object) for operand in operands]
            result = compute(node.operation, nodes[node.operands[-1]].width, operands)
            values.append((result & all_ones(node.width)).astype(dtype, copy=False))


def dependencies(nodes: Sequence[Node], roots: Iterable[int]) -> list[int]:
    """The positions of the roots and of every node that they are computed from, in order."""
    needed = set(roots)
    pending = list(needed)
    while pending:
        for operand in nodes[pending.pop()].operands:
            if operand not in needed:
                needed.add(operand)
                pending.append(operand)
    return sorted(needed)


@dataclass(frozen=True)
class Function:
    """Nodes in the order in which they are computed. The last is the result, and every other one is needed for it."""

    parameters: tuple[int, ...]
    """The width of each parameter."""
    nodes: tuple[Node, ...]

    @property
    def width(self) -> int:
        return self.nodes[-1].width

    @cached_property
    def instructions(self) -> list[Node]:
        return [node for node in self.nodes if node.operands]

    def trace(self, inputs: Inputs) -> list[NDArray[Any]]:
        """Each node's values on the test cases."""
        values: list[NDArray[Any]] = []
        evaluate_nodes(self.nodes, inputs, values)
        return values

    def __call__(self, inputs: Inputs) -> NDArray[np.uint64]:
        return self.trace(inputs)[-1]


class Builder:
    """Collects nodes, which its methods take and return by position. The arguments come first.

    It folds constants, drops operations that do nothing, and gives equal nodes one position.
    """

    def __init__(self, parameters: Sequence[int]) -> None:
        self.parameters = tuple(parameters)
        self.nodes: list[Node] = []
        self._positions: dict[Node, int] = {}
        self.arguments = [self._add(Node("argument", width, (), index)) for index, width in enumerate(parameters)]
        self.false = self.constant(0, 1)
        self.true = self.constant(1, 1)

    def _add(self, node: Node) -> int:
        if node not in self._positions:
            self._positions[node] = len(self.nodes)
            self.nodes.append(node)
        return self._positions[node]

    def width(self, position: int) -> int:
        return self.nodes[position].width

    def constant(self, value: int, width: int) -> int:
        return self._add(Node("constant", width, (), value & all_ones(width)))

    def known_value(self, position: int) -> int | None:
        """The node's value if it is a constant."""
        node = self.nodes[position]
        return node.value if node.operation == "constant" else None

    def apply(self, operation: str, *operands: int, width: int = 0) -> int:
        """Adds an instruction. Only a cast needs to be told the `width` of its result."""
        if operation in MIRRORED:
            return self.apply(MIRRORED[operation], *reversed(operands))
        operand_width = self.width(operands[-1])
        if operation not in CASTS:
            width = 1 if operation in COMPARISONS else operand_width
        if operation in COMMUTATIVE:  # A constant goes on the right.
            operands = tuple(sorted(operands, key=lambda operand: (self.known_value(operand) is not None, operand)))
        known = [self.known_value(operand) for operand in operands]
        if None not in known:
            return self.constant(int(compute(operation, operand_width, known)), width)
        node = Node(operation, width, operands)
        simpler = self._simplify(node)
        return self._add(node) if simpler is None else simpler

    def with_constant(self, operation: str, left: int, value: int) -> int:
        """Adds an instruction whose right operand is the number `value`."""
        return self.apply(operation, left, self.constant(value, self.width(left)))

    def negate(self, condition: int) -> int:
        node = self.nodes[condition]
        if node.operation in _OPPOSITES:
            return self.apply(_OPPOSITES[node.operation], *node.operands)
        if node.operation == "xor" and node.operands[1] == self.true:
            return node.operands[0]
        return self.apply("xor", condition, self.true)

    def any_of(self, conditions: Iterable[int]) -> int:
        result = self.false
        for condition in conditions:
            result = self.apply("or", result, condition)
        return result

    def _simplify(self, node: Node) -> int | None:
        """An existing or simpler node with the same value, if there is one."""
        operation, width, operands, _ = node
        if operation == "select":
            condition, chosen, otherwise = operands
            if condition == self.true or chosen == otherwise:
                return chosen
            if condition == self.false:
                return otherwise
            return condition if (chosen, otherwise) == (self.true, self.false) else None
        left = self.nodes[operands[0]]
        if operation in CASTS:
            if left.width == width:
                return operands[0]
            undone = left.operation in ("zext", "sext") and self.width(left.operands[0]) == width
            return left.operands[0] if undone else None
        right = self.known_value(operands[1])
        if operation == "ne" and right == 0 and left.operation == "zext":
            return self.with_constant("ne", left.operands[0], 0)
        if operation == "ne" and right == 0 and left.width == 1:
            return operands[0]
        if operation in ("and", "or") and operands[0] == operands[1]:
            return operands[0]
        if operation in ("xor", "sub", "ne") and operands[0] == operands[1]:
            return self.constant(0, width)
        if right == 0 and operation in ("add", "sub", "or", "xor", *SHIFTS):
            return operands[0]
        if (operation, right) in (("and", all_ones(width)), ("mul", 1), ("udiv", 1)):
            return operands[0]
        if (operation, right) in (("and", 0), ("mul", 0), ("or", all_ones(width))):
            return operands[1]
        return None

    def include(self, function: Function, replacements: Mapping[int, int] | None = None) -> list[int]:
        """Copies a function's nodes in, and returns their positions here.

        `replacements` maps positions in the function to nodes of this builder that stand in for them.
        """
        positions: list[int] = []
        for index, node in enumerate(function.nodes):
            if replacements and index in replacements:
                positions.append(replacements[index])
            elif node.operands:
                operands = (positions[operand] for operand in node.operands)
                positions.append(self.apply(node.operation, *operands, width=node.width))
            else:
                positions.append(self._add(node))
        return positions

    def function(self, result: int) -> Function:
        """The function that computes one node."""
        renumbered = {old: new for new, old in enumerate(dependencies(self.nodes, [result]))}
        nodes = []
        for old in renumbered:
            operation, width, operands, value = self.nodes[old]
            nodes.append(Node(operation, width, tuple(renumbered[operand] for operand in operands), value))
        return Function(self.parameters, tuple(nodes))
