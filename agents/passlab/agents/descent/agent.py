"""The descent as an agent. It searches programs together: time goes where the bytes are, and each guides the rest."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar

from pydantic import PositiveFloat

from passlab import progress
from passlab.agents.agent import Agent, Arrays
from passlab.agents.descent.walk import Walk, descend
from passlab.agents.search.priors import Priors, shipped_priors
from passlab.compilers.jobs import Job, Outcome
from passlab.compilers.options.builder import Advice
from passlab.compilers.options.choice_graph import ChoiceGraph
from passlab.compilers.toolchains import find_toolchain
from passlab.measure.replay import Proposal
from passlab.programs.program import Program
from passlab.sandbox.metered_pool import MeteredPool
from passlab.settings import Settings

OPTION_TOOLCHAINS = ("current", "gcc")

# The share of the time left that each round gets. The first is short, so that its lessons come early.
_ROUNDS = (0.25, 0.33, 0.5, 0.8, 1.0)
_LONGEST_SLICE = 10.0
# Beyond this many programs, the first of a round teach the rest, and builds have left the cache by their next turn.
_MANY_PROGRAMS = 40
_ROUNDS_FOR_MANY = (0.9, 1.0)
_LONGEST_SLICE_FOR_MANY = 60.0
_PROGRAMS_PER_SANDBOX = 6
# Time follows size, but not all the way: a small file's builds cost little more than starting the compiler.
SIZE_POWER = 0.7
# How many programs' experience a mined prior is worth.
_PRIOR_WEIGHT = 3


class DescentConfig(Settings):
    budget: PositiveFloat = 5.0
    """CPU seconds for each program, on average. Larger programs get more."""


@dataclass
class _Effort:
    """The search of one program."""

    program: Program
    walk: Walk = field(default_factory=Walk)
    seconds: float = 0.0
    passes: int = 0
    error: str = ""
    trace: list[tuple[float, int]] = field(default_factory=list)

    def record(self, outcome: Outcome[Walk]) -> None:
        self.walk = outcome.value or replace(self.walk, finished=True)
        self.seconds += outcome.cpu_seconds
        self.passes += outcome.passes
        self.error = outcome.error
        if self.walk.size is not None:
            self.trace.append((self.seconds, self.walk.size))

    def proposal(self) -> Proposal:
        sequence = find_toolchain(self.program.toolchain).actions.numbers_of(self.walk.best)
        return Proposal(sequence, self.seconds, self.passes, "" if sequence else self.error, tuple(self.trace))


def _advance(
    priors: Priors | None, seen: dict[str, tuple[float, int]], walk: Walk, seconds: float, graph: ChoiceGraph
) -> Walk:
    """Runs in a sandbox. `seen` has the sum and the number of each move's gains on the other programs."""
    priors = priors or shipped_priors(graph.program.toolchain, graph.builder.compile.target)
    gains = {
        move: (_PRIOR_WEIGHT * priors.gain(move) + total) / (_PRIOR_WEIGHT + count)
        for move, (total, count) in seen.items()
    }
    return descend(replace(priors, gains=priors.gains | gains), walk, seconds, graph.builder)


def _gains_seen(efforts: Sequence[_Effort]) -> dict[str, tuple[float, int]]:
    gains = defaultdict(list)
    for effort in efforts:
        for move, gain in effort.walk.gains.items():
            gains[move].append(gain)
    return {move: (sum(each), len(each)) for move, each in gains.items()}


class Descent(Agent[DescentConfig]):
    Config = DescentConfig
    toolchains = OPTION_TOOLCHAINS
    follows_policy: ClassVar[bool] = True
    """Whether it starts from the shipped policy's choices too. A benchmark's subclass does without."""

    def __init__(self, config: DescentConfig, pool: MeteredPool, seed: int) -> None:
        super().__init__(config, pool, seed)
        self.priors: Priors | None = None
        """A choice miner's. Without any, each program gets those that are shipped for its compiler and target."""
        self.stop = threading.Event()
        """Once set, `solve` returns the best that it has."""

    def weights(self) -> Arrays:
        return self.priors.arrays() if self.priors else {}

    def load_weights(self, weights: Arrays) -> None:
        self.priors = Priors.of(weights) if weights else None

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        efforts = [_Effort(program) for program in programs]
        for effort in efforts:
            effort.walk.rng.seed(f"{self.seed} {effort.program.digest}")
            effort.walk.advice = None if self.follows_policy else Advice()
        progress.report("Searching", 0, 100)
        self._search(efforts, self.config.budget * len(efforts))
        progress.report("Searching", 100, 100)
        return [effort.proposal() for effort in efforts]

    def _search(self, efforts: Sequence[_Effort], seconds: float) -> None:
        """The first round is always finished, even if that overruns the budget."""
        are_many = len(efforts) > _MANY_PROGRAMS
        rounds = _ROUNDS_FOR_MANY if are_many else _ROUNDS
        longest = _LONGEST_SLICE_FOR_MANY if are_many else _LONGEST_SLICE
        together = _PROGRAMS_PER_SANDBOX * self.pool.size
        spent = 0.0
        for number in itertools.count():
            active = [effort for effort in efforts if not effort.walk.finished]
            active.sort(key=lambda effort: -effort.program.instructions)
            left = max(seconds - spent, 0)
            if not active or (number and left <= 0.01 * seconds):
                return
            weights = [effort.program.instructions**SIZE_POWER for effort in active]
            seconds_per_weight = min(left * rounds[min(number, len(rounds) - 1)] / sum(weights), longest / weights[0])
            for start in range(0, len(active), together):
                if self.stop.is_set():
                    return
                part = active[start : start + together]
                seen = _gains_seen(efforts)
                jobs = [
                    Job(
                        partial(_advance, self.priors, seen, effort.walk, seconds_per_weight * weight),
                        effort.program,
                        work=weight / effort.program.instructions,
                    )
                    for effort, weight in zip(part, weights[start:], strict=False)
                ]
                for effort, outcome in zip(part, self.pool.run(jobs), strict=True):
                    effort.record(outcome)
                    spent += outcome.cpu_seconds
                share = min(spent / seconds, 1 if number else (start + len(part)) / len(active))
                progress.report("Searching", int(99 * share), 100)
