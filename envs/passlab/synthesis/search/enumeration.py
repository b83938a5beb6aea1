"""One enumeration: builds a bank over some given values, and returns the expressions that reach a goal."""

import functools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from passlab.synthesis.cases import MOST_CHOSEN
from passlab.synthesis.functions import Builder
from passlab.synthesis.operations import COMPARISONS, DIVISIONS, OPERATIONS, SHIFTS, all_ones, compute
from passlab.synthesis.search import bank as banks
from passlab.synthesis.search import matching
from passlab.synthesis.search.vocabulary import Vocabulary

Values = NDArray[np.uint64]
MOST_ROWS = 1 << 18
_MATCHES = 8


class Given(NamedTuple):
    """A node of the builder that expressions may use at no cost, with its values on the test cases."""

    node: int
    values: Values


class _Goal(NamedTuple):
    values: Values
    width: int
    finish: Callable[[int], int] | None = None
    """Adds the one instruction that turns a node with these values into the real goal. None for the real goal."""


@functools.cache
def _buffer(name: str, size: int, dtype: Any) -> NDArray[Any]:
    """Memory that this process reuses, since touching fresh pages would cost more than filling them."""
    return np.empty(size, dtype)


def _codes(operations: Sequence[str]) -> NDArray[np.int64]:
    return np.array([OPERATIONS.index(operation) for operation in operations], np.int64)


class Enumeration:
    """A process can have only one at a time, because they share their memory."""

    def __init__(
        self, builder: Builder, givens: Sequence[Given], vocabulary: Vocabulary, rows: int, depth: int
    ) -> None:
        """Enumerates up to `rows` expressions, of at most `depth` instructions."""
        self._builder = builder
        self._givens = givens
        self._vocabulary = vocabulary
        cases = len(givens[0].values)
        leaves = [(banks.GIVEN, given.node) for given in givens]
        leaves += [(banks.CONSTANT, builder.constant(*constant)) for constant in vocabulary.constants]
        leaves += [(banks.AMOUNT, builder.constant(*amount)) for amount in vocabulary.amounts]
        self._leaves = [node for _, node in leaves]
        self._bank = banks.Bank(
            values=_buffer("values", MOST_ROWS * MOST_CHOSEN, np.uint64)[: rows * cases].reshape(rows, cases),
            rows=_buffer("rows", MOST_ROWS * 6, np.int64).reshape(-1, 6)[:rows],
            table=_buffer("table", 2 * MOST_ROWS, np.uint64)[: 2 << (rows - 1).bit_length()],
            size=np.array([len(leaves)]),
            parts=np.zeros(banks.MOST_PARTS, np.int64),
        )
        self._bank.table[:] = 0
        for row, (code, node) in enumerate(leaves):
            self._bank.rows[row] = code, banks.NO_ROW, banks.NO_ROW, banks.NO_ROW, 0, builder.width(node)
            self._bank.values[row] = givens[row].values if code == banks.GIVEN else builder.nodes[node].value
        binary = _codes([operation for operation in vocabulary.operations if operation != "select"])
        widths = np.array(vocabulary.widths, np.int64)
        banks.grow(self._bank, binary, widths, "select" in vocabulary.operations, np.zeros(depth + 2, np.int64))

    @property
    def is_complete(self) -> bool:
        """Whether the bank had room for every expression up to its depth."""
        return bool(self._bank.size[0] < len(self._bank.rows) - 1)

    def _node(self, row: int) -> int:
        if row < len(self._leaves):
            return self._leaves[row]
        code, *operands, _, width = self._bank.rows[row].tolist()
        nodes = [self._node(operand) for operand in operands if operand != banks.NO_ROW]
        return self._builder.apply(OPERATIONS[code], *nodes, width=width)

    def _match_node(self, match: list[int], constant: int, width: int) -> int:
        builder = self._builder
        code = match[banks.CODE]
        rows = [row for row in match[banks.FIRST : banks.COST] if row != banks.NO_ROW]
        solved = builder.constant(constant, int(self._bank.rows[max(rows), banks.WIDTH]))
        nodes = [solved if row == matching.SOLVED else self._node(row) for row in rows]
        if code == matching.SAME:
            return nodes[0]
        if code in (matching.ANY_BIT_SET, matching.NO_BIT_SET):
            return builder.with_constant(
                "ne" if code == matching.ANY_BIT_SET else "eq", builder.apply("and", *nodes), 0
            )
        return builder.apply(OPERATIONS[code], *nodes[: 1 if code == banks.TRUNC else 3], width=width)

    def _simpler_goals(self, goal: Values, width: int) -> Iterator[_Goal]:
        """Goals of a narrower type, from which a cast or a select of two constants gives the real one."""
        builder = self._builder
        distinct = np.unique(goal).tolist()
        for narrow in sorted({1, *self._vocabulary.widths}):
            low_bits = goal & np.uint64(all_ones(narrow))
            for cast in ("zext", "sext"):
                if narrow < width and (compute(cast, narrow, [low_bits]) & all_ones(width) == goal).all():
                    yield _Goal(low_bits, narrow, partial(builder.apply, cast, width=width))
                    return
        if len(distinct) == 2 and width > 1:
            low, high = (builder.constant(value, width) for value in distinct)
            yield _Goal(
                (goal == distinct[1]).astype(np.uint64), 1, lambda node: builder.apply("select", node, high, low)
            )

    def _inverted_goals(self, goal: Values, width: int) -> Iterator[_Goal]:
        """Goals from which adding, subtracting or xoring a given value gives the real one."""
        builder = self._builder
        for given in self._givens:
            if builder.width(given.node) == width > 1:
                for operation, inverse in (("xor", "xor"), ("add", "sub"), ("sub", "add")):
                    if operation in self._vocabulary.operations:
                        values = compute(inverse, width, [goal, given.values]) & all_ones(width)
                        yield _Goal(values, width, partial(_apply_to, builder, operation, given.node))

    def solutions(self, goal: Values, width: int, most_cost: int, random: np.random.Generator) -> list[int]:
        """Nodes, added to the builder, that give the goal on these test cases for `most_cost` instructions or fewer."""
        if (goal == goal[0]).all():
            return [self._builder.constant(int(goal[0]), width)]
        inverted = list(self._inverted_goals(goal, width))
        goals = [_Goal(goal, width), *self._simpler_goals(goal, width)]
        goals += [inverted[index] for index in random.permutation(len(inverted))[:1]]
        nodes = []
        for values, goal_width, finish in goals:
            bound = most_cost + (0 if finish else 1)
            matches = matching.Matches(
                rows=np.full((_MATCHES, banks.COST + 1), bound),
                constants=np.zeros(_MATCHES, np.uint64),
                bound=np.array([bound]),
                listed=_buffer("listed", MOST_ROWS, np.int64),
                case_masks=_buffer("case masks", MOST_ROWS, np.uint64),
            )
            hard_to_invert = [name for name in ("mul", *SHIFTS, *DIVISIONS) if name in self._vocabulary.operations]
            codes = _codes(COMPARISONS if goal_width == 1 else hard_to_invert)
            matching.find_matches(
                self._bank, matches, np.ascontiguousarray(values), goal_width, codes, len(self._leaves)
            )
            for match, constant in zip(matches.rows.tolist(), matches.constants.tolist(), strict=True):
                if match[banks.COST] < bound:
                    node = self._match_node(match, constant, goal_width)
                    nodes.append(finish(node) if finish else node)
        return nodes


def _apply_to(builder: Builder, operation: str, right: int, left: int) -> int:
    return builder.apply(operation, left, right)
