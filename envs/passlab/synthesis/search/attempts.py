"""The attempts that one job makes to beat the best proved function."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from passlab.synthesis.costs import rank
from passlab.synthesis.functions import Builder, Function, dependencies, evaluate_nodes
from passlab.synthesis.search.annealing import anneal
from passlab.synthesis.search.enumeration import MOST_ROWS, Enumeration, Given
from passlab.synthesis.search.findings import Findings
from passlab.synthesis.search.idioms import idioms
from passlab.synthesis.search.sketches import SKETCHES, apply_sketch, solve_constants
from passlab.synthesis.search.vocabulary import Vocabulary, broad_vocabulary, draw_vocabulary, plain_vocabulary
from passlab.synthesis.search.windows import choose_window
from passlab.synthesis.solver import Verdict

# An enumeration starts with a small bank, where counterexamples are cheap to learn from.
_BANK_ROWS = (1 << 10, 1 << 14)
_MOST_REFUTATIONS = 8
_BROAD_CHANCE = 0.04
_LONGEST_ENUMERATED = 12
_LONGEST_REWRITTEN_OFTEN = 60
_EXTRA_INSTRUCTIONS = {"instructions": 0, "latency": 2}
"""How much longer than the best function a candidate may be, since a longer one can be quicker."""


class _Outcome(Enum):
    IMPROVED = auto()
    REFUTED = auto()
    """A candidate failed a test case, which the next enumeration will then include."""
    NOTHING = auto()


@functools.cache
def compile_kernels() -> None:
    """Runs each kernel once, so that Numba compiles it or loads it before any budget starts."""
    builder = Builder([8])
    values = np.arange(2, dtype=np.uint64)
    vocabulary = plain_vocabulary([8], is_condition=False)
    random = np.random.default_rng(0)
    Enumeration(builder, [Given(0, values)], vocabulary, _BANK_ROWS[0], 0).solutions(values, 8, 0, random)
    anneal(builder, [0], values[:, None], values, 8, vocabulary, 0, random)


class Attempts:
    def __init__(self, findings: Findings, chances: Mapping[str, float], seed: Sequence[int], seconds: float) -> None:
        """`chances` says how likely each operation is to be in a vocabulary. No attempt starts after `seconds`."""
        self._findings = findings
        self._cases = findings.cases
        self._chances = chances
        self._random = np.random.default_rng(seed)
        self._deadline = time.monotonic() + seconds
        self._parameters = findings.best.parameters
        self._origin = ""
        # Windows are cut from this function. It wanders among those that pass the tests and cost as much as the best.
        self._current = findings.best

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def _consider(self, candidates: list[Function]) -> _Outcome:
        """Tests the candidates, best first, and has the first that passes proved if it is an improvement."""
        findings = self._findings
        outcome = _Outcome.NOTHING
        for candidate in sorted(dict.fromkeys(candidates), key=lambda candidate: rank(candidate, findings.cost)):
            is_worse = rank(candidate, findings.cost)[0] > rank(self._current, findings.cost)[0]
            if is_worse or candidate == self._current:
                continue
            failures = self._cases.failures(candidate)
            if len(failures):
                self._cases.hard.append(int(self._random.choice(failures)))
                outcome = _Outcome.REFUTED
            elif findings.is_better(candidate):
                verdict = findings.submit(candidate, self._origin, self._seconds_left)
                self._current = findings.best
                outcomes = {Verdict.IMPOSSIBLE: _Outcome.IMPROVED, Verdict.FOUND: _Outcome.REFUTED}
                return outcomes.get(verdict, _Outcome.NOTHING)
            else:
                self._current = candidate
                break
        return outcome

    def _replace(
        self, builder: Builder, givens: list[int], target: int, vocabulary: Vocabulary, most_cost: int, most_rows: int
    ) -> None:
        """Enumerates other ways to compute the node `target` of the current function, from the builder's `givens`."""
        function = self._current
        is_result = target == len(function.nodes) - 1
        most_cost += _EXTRA_INSTRUCTIONS[self._findings.cost]
        sizes = [*(size for size in _BANK_ROWS if size < most_rows), most_rows]
        refutations = 0
        while sizes and self._seconds_left > 0 and (is_result or function == self._current):
            goal = self._cases.expected if is_result else function.trace(self._cases.inputs)[target]
            rows = self._cases.choose(goal, self._random)
            values: list[NDArray[np.uint64]] = []
            evaluate_nodes(builder.nodes[: max(givens) + 1], self._cases.inputs[rows], values)
            given = [Given(node, values[node]) for node in givens]
            enumeration = Enumeration(builder, given, vocabulary, sizes[0], max(0, most_cost - 1))
            nodes = enumeration.solutions(goal[rows], function.nodes[target].width, most_cost, self._random)
            results = nodes if is_result else [builder.include(function, {target: node})[-1] for node in nodes]
            outcome = self._consider([builder.function(result) for result in results])
            if outcome is _Outcome.REFUTED and refutations < _MOST_REFUTATIONS:
                refutations += 1
            elif outcome is _Outcome.IMPROVED or enumeration.is_complete:
                return
            else:
                del sizes[0]

    def _replace_all(self, builder: Builder, givens: list[int], vocabulary: Vocabulary, most_rows: int) -> None:
        """Enumerates ways to compute the result from the builder's `givens`, whose own instructions count too."""
        paid = sum(bool(builder.nodes[node].operands) for node in dependencies(builder.nodes, givens))
        most_cost = min(len(self._findings.best.instructions) - paid, _LONGEST_ENUMERATED)
        if most_cost >= 0:
            self._replace(builder, givens, len(self._current.nodes) - 1, vocabulary, most_cost, most_rows)

    def _draw_vocabulary(self, widths: Sequence[int]) -> Vocabulary:
        findings = self._findings
        examples = [self._current, findings.specification.result, *(proved.function for proved in findings.proved[:2])]
        return draw_vocabulary(sorted(set(widths)), examples, self._chances, self._random)

    def _enumerate(self) -> None:
        self._origin = "enumeration"
        builder = Builder(self._parameters)
        widths = sorted({self._current.width, *self._parameters})
        if self._random.random() < _BROAD_CHANCE:
            self._replace_all(builder, builder.arguments, broad_vocabulary(widths, self._current), MOST_ROWS)
        else:
            rows = int(self._random.choice([MOST_ROWS // 16, MOST_ROWS // 4, MOST_ROWS]))
            self._replace_all(builder, builder.arguments, self._draw_vocabulary(widths), rows)

    def _build_on(self, idiom: Function, vocabulary: Vocabulary, most_rows: int) -> None:
        self._origin = "an idiom"
        builder = Builder(self._parameters)
        result = builder.include(idiom)[-1]
        self._replace_all(builder, sorted({*builder.arguments, result}), vocabulary, most_rows)

    def _build_on_any_idiom(self) -> None:
        length = len(self._current.instructions)
        shorter = [idiom for idiom in idioms(self._parameters) if len(idiom.instructions) < length]
        for index in self._random.permutation(len(shorter))[:8]:
            vocabulary = self._draw_vocabulary([self._current.width, *self._parameters])
            self._build_on(shorter[index], vocabulary, 1 << 12)

    def _anneal(self) -> None:
        """Anneals a program of one width, and then enumerates ways to finish it if it only came near."""
        self._origin = "annealing"
        random = self._random
        result_width = self._current.width
        width = max(8, result_width, *self._parameters)
        if width < 64 and random.random() < (0.2 if width < 32 else 0.05):
            width = int(random.choice([wider for wider in (32, 64) if wider > width]))
        builder = Builder(self._parameters)
        extension = "zext" if random.random() < 0.7 else "sext"
        givens = [builder.apply(extension, argument, width=width) for argument in builder.arguments]
        rows = self._cases.choose(self._cases.expected, random)[:32]
        node = anneal(
            builder,
            givens,
            self._cases.inputs[rows],
            self._cases.expected[rows],
            result_width,
            self._draw_vocabulary([width]),
            len(self._current.instructions),
            random,
        )
        candidate = builder.function(builder.apply("trunc", node, width=result_width))
        if self._consider([candidate]) is not _Outcome.IMPROVED:
            parts = [part for part in dependencies(builder.nodes, [node]) if builder.nodes[part].operands]
            kept = [part for part in parts[-5:] if random.random() < 0.6]
            vocabulary = self._draw_vocabulary([width, result_width, *self._parameters])
            self._replace_all(builder, [*builder.arguments, *kept], vocabulary, 1 << 13)

    def _fill_sketch(self) -> None:
        """Has the solver fit a sketch to a few test cases, and again with each case that refutes the result."""
        self._origin = "a sketch"
        result_width = self._current.width
        width = max(8, result_width, *self._parameters)
        shorter = [sketch for sketch in SKETCHES if len(sketch) < len(self._current.instructions)]
        if not shorter:
            return
        sketch = shorter[int(self._random.integers(len(shorter)))]
        rows = self._cases.choose(self._cases.expected, self._random)[:4].tolist()
        for _ in range(2 * _MOST_REFUTATIONS):
            examples = [(int(self._cases.inputs[row, 0]), int(self._cases.expected[row])) for row in rows]
            constants = solve_constants(sketch, width, examples)
            if constants is None or self._seconds_left <= 0:
                return
            builder = Builder(self._parameters)
            value = builder.apply("zext", builder.arguments[0], width=width)
            result, _ = apply_sketch(builder, sketch, value, [builder.constant(bits, width) for bits in constants])
            candidate = builder.function(builder.apply("trunc", result, width=result_width))
            if self._consider([candidate]) is not _Outcome.REFUTED:
                return
            rows.append(self._cases.hard[-1])

    def _rewrite(self) -> None:
        self._origin = "rewriting"
        window = choose_window(self._current, self._random)
        if window:
            builder = Builder(self._parameters)
            positions = builder.include(self._current)
            givens = [positions[index] for index in window.givens]
            widths = sorted({self._current.nodes[index].width for index in (window.target, *window.givens)})
            vocabulary = draw_vocabulary(widths, [window.piece], self._chances, self._random)
            rows = int(self._random.choice([1 << 10, 1 << 12, 1 << 14]))
            self._replace(builder, givens, window.target, vocabulary, window.freed, rows)

    def open(self) -> None:
        """The first job's attempts: the commonest operations and constants, then all of them, then each idiom."""
        self._origin = "enumeration"
        builder = Builder(self._parameters)
        widths = sorted({self._current.width, *self._parameters})
        vocabulary = plain_vocabulary(widths, self._current.width == 1)
        self._replace_all(builder, builder.arguments, vocabulary, _BANK_ROWS[1])
        self._replace_all(builder, builder.arguments, broad_vocabulary(widths, self._current), _BANK_ROWS[1])
        for idiom in idioms(self._parameters):
            if len(idiom.instructions) + 2 < len(self._current.instructions):
                self._build_on(idiom, vocabulary, _BANK_ROWS[0])

    def explore(self) -> None:
        """A later job's attempts, which take about a second. They end early once a short function gets shorter."""
        length = len(self._current.instructions)
        counts: dict[Callable[[], None], int] = {
            self._enumerate: 8,
            self._rewrite: 8 if length > _LONGEST_REWRITTEN_OFTEN else min(4 * length, 40),
            self._anneal: 6 if length > 4 and self._current.width > 1 else 0,
            self._build_on_any_idiom: 1 if length > 5 else 0,
            self._fill_sketch: 1 if length > 3 and len(self._parameters) == 1 else 0,
        }
        attempts = [attempt for attempt, count in counts.items() for _ in range(count)]
        for index in self._random.permutation(len(attempts)):
            if self._seconds_left <= 0 or len(self._findings.best.instructions) < min(length, _LONGEST_ENUMERATED):
                return
            attempts[index]()
