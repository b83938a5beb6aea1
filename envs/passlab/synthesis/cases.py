"""The test cases that a candidate must pass before the solver is asked about it."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from passlab.synthesis.functions import Builder, Function, Inputs
from passlab.synthesis.inputs import draw_inputs
from passlab.synthesis.poison import include_as_llvm
from passlab.synthesis.proofs import Specification
from passlab.synthesis.solver import Verdict, satisfy

MOST_CHOSEN = 64
_HARD_CASES = 40
_DRAWS = 4
_SOLVED_CASES = 48
_SOLVER_SECONDS = 1.0
_VALUES_AT_ONCE = 1 << 24


def constants_of(*functions: Function) -> list[int]:
    return sorted({node.value for function in functions for node in function.nodes if node.operation == "constant"})


def _solve_for_inputs(defined: Function, samples: Inputs, random: np.random.Generator) -> list[tuple[int, ...]]:
    """Defined inputs from the solver, each of which agrees with one of the samples in some of its bits."""
    found = []
    for index, sample in enumerate(samples.tolist()):
        builder = Builder(defined.parameters)
        condition = builder.include(defined)[-1]
        for argument, value in zip(builder.arguments, sample, strict=True):
            # The first input is free, and later ones are tied to their sample in a half to a 16th of the bits.
            masks = random.integers(0, 1 << 64, 1 + index % 4, np.uint64)
            mask = int(np.bitwise_and.reduce(masks)) if index else 0
            agrees = builder.with_constant("eq", builder.with_constant("and", argument, mask), value & mask)
            condition = builder.apply("and", condition, agrees)
        answer = satisfy(builder.function(condition), _SOLVER_SECONDS)
        if answer.verdict is Verdict.FOUND:
            found.append(answer.arguments)
        elif not index:
            break
    return found


def defined_inputs(specification: Specification, count: int, random: np.random.Generator) -> Inputs:
    """Up to `count` inputs for which the specification is defined. There are none only if the solver finds none."""
    defined = specification.defined
    constants = constants_of(specification.result, defined)
    inputs = np.zeros((0, len(defined.parameters)), np.uint64)
    for _ in range(_DRAWS):
        drawn = draw_inputs(defined.parameters, count, constants, random)
        pieces = np.array_split(drawn, 1 + count * len(defined.nodes) // _VALUES_AT_ONCE)
        inputs = np.concatenate([inputs, *(piece[defined(piece) == 1] for piece in pieces)])
        if len(inputs) >= count // 2:
            return inputs[:count]
    if len(np.unique(inputs, axis=0)) >= _SOLVED_CASES:
        return inputs
    solved = _solve_for_inputs(defined, drawn[:_SOLVED_CASES], random)
    return np.concatenate([inputs, np.array(solved, np.uint64).reshape(len(solved), inputs.shape[1])])


@dataclass
class Cases:
    """Inputs on which the definition is defined, with its results."""

    inputs: Inputs
    expected: NDArray[np.uint64]
    hard: list[int] = field(default_factory=list)
    """The rows that have refuted a candidate, latest last."""

    @classmethod
    def draw(cls, specification: Specification, count: int, random: np.random.Generator) -> Self:
        inputs = defined_inputs(specification, count, random)
        return cls(inputs, specification.result(inputs))

    def add(self, specification: Specification, arguments: tuple[int, ...]) -> None:
        """Adds a counterexample as a hard case."""
        row = np.array([arguments], np.uint64)
        self.hard.append(len(self.inputs))
        self.inputs = np.concatenate([self.inputs, row])
        self.expected = np.concatenate([self.expected, specification.result(row)])

    def latest_hard(self) -> list[int]:
        """The few rows that refuted candidates most recently, latest first."""
        return list(dict.fromkeys(reversed(self.hard)))[:_HARD_CASES]

    def choose(self, goal: NDArray[np.uint64], random: np.random.Generator) -> NDArray[np.intp]:
        """A few rows to search on: the latest hard ones, and some for each value that `goal` has in any row."""
        _, groups, sizes = np.unique(goal, return_inverse=True, return_counts=True)
        has_few_values = len(sizes) < 8
        total = MOST_CHOSEN if has_few_values else MOST_CHOSEN // 2
        hard = self.latest_hard()[: total * _HARD_CASES // MOST_CHOSEN]
        order = np.argsort(random.exponential(size=len(goal)) * sizes[groups])
        rows: NDArray[np.intp] = np.concatenate([order[: total - len(hard)], np.array(hard, np.intp)])
        if has_few_values:
            return rows
        # A wrong expression is dropped at its first wrong case, so goals that are hard to hit by chance come first.
        bit_changes = np.bitwise_count(goal[rows] ^ goal[rows] >> 1).astype(int)
        return rows[np.argsort(-bit_changes, kind="stable")]

    def failures(self, candidate: Function) -> NDArray[np.intp]:
        """The rows on which the candidate is wrong or, if there are none, those on which it is poison."""
        wrong = np.flatnonzero(candidate(self.inputs) != self.expected)
        if len(wrong):
            return wrong
        builder = Builder(candidate.parameters)
        return np.flatnonzero(builder.function(include_as_llvm(builder, candidate).poison)(self.inputs))
