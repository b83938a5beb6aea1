"""What the search has proved so far, and how a candidate gets there."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from passlab.synthesis.cases import Cases
from passlab.synthesis.costs import Cost, rank
from passlab.synthesis.functions import Function
from passlab.synthesis.proofs import Specification, find_counterexample
from passlab.synthesis.solver import Verdict

_WIDEST = 128
# The solver's CPU seconds for a candidate that is as long as the best, and for one that is a little shorter.
_TIE_SECONDS, _STEP_SECONDS = 0.5, 5.0
_LONG = 20


class Proved(NamedTuple):
    function: Function
    origin: str
    """Which part of the search found it."""


@dataclass
class Findings:
    """A job gets a copy of the findings, adds to it, and sends it back."""

    specification: Specification
    cost: Cost
    cases: Cases
    proved: list[Proved] = field(default_factory=list)
    """The functions that are proved equal to the definition, each better than the one before."""
    undecided: set[Function] = field(default_factory=set)
    """Candidates on which the solver ran out of time. They are not tried again."""

    @property
    def best(self) -> Function:
        """The best proved function. Until there is one, it is the unrolled definition, which only guides the search."""
        return self.proved[-1].function if self.proved else self.specification.result

    def is_better(self, candidate: Function) -> bool:
        return not self.proved or rank(candidate, self.cost) < rank(self.best, self.cost)

    def _proof_seconds(self, candidate: Function, seconds_left: float) -> float:
        """Only a candidate that would halve a long function is worth all the time that is left."""
        seconds_left = max(seconds_left, _TIE_SECONDS)  # What was found just before the deadline still gets a chance.
        length = len(self.best.instructions)
        if not self.proved or length > max(_LONG, 2 * len(candidate.instructions)):
            return seconds_left
        is_tie = rank(candidate, self.cost)[0] == rank(self.best, self.cost)[0]
        return min(seconds_left, _TIE_SECONDS if is_tie else _STEP_SECONDS)

    def submit(self, candidate: Function, origin: str, seconds_left: float) -> Verdict:
        """Makes a candidate the best if it is better and the solver proves it. A counterexample joins the cases."""
        is_printable = all(node.width <= _WIDEST for node in candidate.nodes)
        if candidate in self.undecided or not self.is_better(candidate) or not is_printable:
            return Verdict.UNDECIDED
        # The best function equals the definition wherever that is defined, and is far easier to compare with.
        specification = self.specification._replace(result=self.best)
        answer = find_counterexample(specification, candidate, self._proof_seconds(candidate, seconds_left))
        if answer.verdict is Verdict.IMPOSSIBLE:
            self.proved.append(Proved(candidate, origin))
        elif answer.verdict is Verdict.FOUND:
            self.cases.add(self.specification, answer.arguments)
        else:
            self.undecided.add(candidate)
        return answer.verdict

    def absorb(self, copies: Sequence[Findings]) -> None:
        """Takes in what jobs have added to their copies of these findings."""
        known_cases = len(self.cases.inputs)
        for copy in copies:
            self.cases.hard += [row for row in copy.cases.hard if row < known_cases]
            for arguments in copy.cases.inputs[known_cases:].tolist():
                self.cases.add(self.specification, tuple(arguments))
            self.undecided |= copy.undecided
            for proved in copy.proved:
                if self.is_better(proved.function):
                    self.proved.append(proved)
        self.cases.hard = self.cases.latest_hard()[::-1]
