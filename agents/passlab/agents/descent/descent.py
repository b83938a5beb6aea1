"""The search on one file, a slice at a time. This runs inside sandboxes.

A build takes a tenth of a second or more, so a budget is some tens of them, which is too few to breed a population. The
search switches one choice at a time, in the order of what each is expected to save for what it costs to try.
"""

import random
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce

from passlab.agents.descent import functions
from passlab.agents.search.priors import Priors
from passlab.builds.elf import read_image
from passlab.builds.stages import Choices
from passlab.compilers.clang.builder import Builder
from passlab.compilers.clang.choices import CHOICES, toggled, with_choice
from passlab.compilers.clang.graph import ChoiceGraph
from passlab.compilers.modules import PassError
from passlab.system.clock import cpu_seconds

FUNCTIONS = "functions"
"""The move that tries a batch of choices about single functions."""
_FUNCTIONS_GAIN, _FUNCTIONS_FADE = 0.0015, 0.8
_COSTS = {"codegen": 1.0, "pass": 1.4, "opt": 2.0, FUNCTIONS: 3.5}
# What a move's promise is multiplied by once it has made the file larger, or has changed nothing.
_HARMED, _IDLE = 0.2, 0.05
_LEAST_GAIN, _MISSING_GAIN = 2e-5, 0.004
_KICKS, _KICK_SIZE = 60, 3


@dataclass
class Descent:
    """It travels between the driver and a sandbox."""

    rng: random.Random = field(default_factory=random.Random)
    best: Choices = ()
    size: int = 0
    opened: int = 0
    promise: dict[str, float] = field(default_factory=dict)
    """What is left of each move's prior."""
    tried: set[str] = field(default_factory=set)
    """The moves that have failed since the last one that helped."""
    decided: set[str] = field(default_factory=set)
    effective: list[str] = field(default_factory=list)
    """The choices that have been seen to change the size."""
    gains: dict[str, float] = field(default_factory=dict)
    """What each move saved when it was first tried, as a share of the size."""
    kicks: int = 0
    finished: bool = False

    def attempt(self, choices: Choices, builder: Builder) -> int | None:
        """The change in size, which is kept if it is a fall."""
        try:
            change = builder.checked(builder.object(choices)).size - self.size
        except PassError:
            return None
        if change < 0:
            self.best, self.size, self.kicks = choices, self.size + change, 0
            self.tried.clear()
        return change


def _decide_functions(descent: Descent, builder: Builder) -> bool:
    """False if there was nothing left to decide."""
    start, before = descent.best, read_image(builder.object(descent.best))
    calls = functions.calls_in(builder.ir.decode("latin-1")), functions.calls_in(builder.text(start))
    batch = functions.batch(*calls, before, descent.decided, start, descent.rng)
    descent.decided |= {decision.choice for decision in batch}
    if offered := [decision for decision in batch if builder.offers(decision.choice)]:
        after = read_image(builder.object(reduce(with_choice, [decision.choice for decision in offered], start)))
        if good := [decision.choice for decision in offered if decision.change(before, after) < 0]:
            descent.attempt(reduce(with_choice, good, start), builder)
    return bool(batch)


def _move(move: str, descent: Descent, builder: Builder) -> None:
    size, promise = descent.size, descent.promise.get(move, 1.0)
    if move == FUNCTIONS:
        descent.promise[move] = promise * _FUNCTIONS_FADE
        with suppress(PassError):
            if not _decide_functions(descent, builder):
                descent.promise[move] = 0
        if descent.size < size:
            descent.promise[move] = promise
        return
    change = descent.attempt(toggled(descent.best, move), builder)
    descent.promise[move] = promise * (_HARMED if change else _IDLE)
    descent.tried.add(move)
    descent.gains.setdefault(move, 1 - descent.size / size)
    if change and move not in descent.effective:
        descent.effective.append(move)


def _next(descent: Descent, priors: Priors, moves: list[str]) -> str | None:
    def worth(move: str) -> float:
        gain = _FUNCTIONS_GAIN if move == FUNCTIONS else priors.gain(move) + _LEAST_GAIN
        if move in priors.portfolio[0] and move not in descent.best:  # its prior is that of dropping it
            gain = max(gain, _MISSING_GAIN)
        return gain * descent.promise.get(move, 1.0) / _COSTS[move.partition(":")[0]]

    return max((move for move in moves if move not in descent.tried and worth(move)), key=worth, default=None)


def descend(priors: Priors, descent: Descent, seconds: float, graph: ChoiceGraph) -> Descent:
    builder, last = graph.builder, 0.0
    end, moves = cpu_seconds() + seconds, [FUNCTIONS, *filter(builder.offers, CHOICES)]
    descent.size = descent.size or builder.baseline.size
    descent.finished |= not builder.baseline.functions
    # Even a budget that the first builds have used up allows the first set of the portfolio.
    while not descent.finished and ((began := cpu_seconds()) + last / 2 < end or not descent.opened):
        if descent.opened < len(priors.portfolio) and not (descent.opened and descent.best == priors.portfolio[0]):
            descent.attempt(tuple(filter(builder.offers, priors.portfolio[descent.opened])), builder)
            descent.opened += 1
        elif move := _next(descent, priors, moves):
            descent.opened = len(priors.portfolio)
            _move(move, descent, builder)
        else:
            descent.kicks += 1
            kick = descent.rng.sample(descent.effective, min(_KICK_SIZE, len(descent.effective)))
            descent.attempt(reduce(toggled, kick, descent.best), builder)
            descent.finished = descent.kicks >= _KICKS
        last = cpu_seconds() - began
    return descent
