"""The descent on one file or image, a slice of time at a time.

A build takes a tenth of a second or more, so a budget is some tens of them, which is too few to breed a population.
The descent switches one choice at a time, in the order of what each is expected to save for what it costs to try.
"""

import random
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce

from passlab.agents.descent import functions
from passlab.agents.search.priors import Priors
from passlab.builds.choices import Choices, combined, toggled
from passlab.compilers.modules import PassError
from passlab.compilers.options.builder import Builder
from passlab.system.clock import cpu_seconds

_FUNCTIONS = "functions"
"""The move that tries a batch of choices about single functions. Every other move switches the choice of its name."""
_FUNCTIONS_GAIN = 0.0015
# What a move costs to try, by kind, if that is more than one run of the code generator.
_COSTS = {"pass": 1.4, "opt": 2.0, _FUNCTIONS: 3.5}
# A move's weight is multiplied by these once it has changed the size, has changed nothing, or is a batch that failed.
_AFTER_CHANGE = 0.2
_AFTER_NO_CHANGE = 0.05
_AFTER_FAILED_BATCH = 0.8
_LEAST_GAIN = 2e-5
# The expected gain of a choice of the mined start that the best set lacks. Its prior is that of dropping it.
_GAIN_OF_MISSING = 0.004
# When no single move helps, several are made at once at random, until this many such jumps have failed in a row.
_MOST_JUMPS = 60
_JUMP_SIZE = 3


@dataclass
class Walk:
    """The state of one descent. It travels between the driver and a sandbox."""

    rng: random.Random = field(default_factory=random.Random)
    best: Choices = ()
    size: int | None = None
    """The cost of `best`, or None while nothing that was tried keeps the promises."""
    starts_tried: int = 0
    weights: dict[str, float] = field(default_factory=dict)
    """The factor on each move's prior. It falls whenever the move is tried."""
    tried: set[str] = field(default_factory=set)
    """The moves that have been tried since the size last fell."""
    decided: set[str] = field(default_factory=set)
    """The choices about single functions that have been tried."""
    effective: list[str] = field(default_factory=list)
    """The choices that have been seen to change the size."""
    gains: dict[str, float] = field(default_factory=dict)
    """What each move saved when it was first tried, as a share of the size."""
    failed_jumps: int = 0
    finished: bool = False

    def attempt(self, choices: Choices, builder: Builder) -> int:
        """Keeps the choices if they are smaller, or as small and fewer. Returns the change in size, or 0 on failure."""
        try:
            size = builder.cost(choices)
        except PassError:
            return 0
        change = 0 if self.size is None else size - self.size
        if change < 0:
            self.failed_jumps = 0
            self.tried.clear()
        if self.size is None or (size, len(choices)) < (self.size, len(self.best)):
            self.best = choices
            self.size = size
        return change


def _decide_functions(walk: Walk, builder: Builder) -> bool:
    """Tries a batch of decisions in one build, and then the good ones. Returns False if none was left to try."""
    start = walk.best
    if not (calls := builder.calls(start)):
        return False
    before = builder.image(start)
    batch = functions.batch(*calls, before, walk.decided | set(start), walk.rng)
    walk.decided |= {decision.choice for decision in batch}
    if offered := [decision for decision in batch if builder.offers(decision.choice)]:
        after = builder.image(combined([decision.choice for decision in offered], start))
        if good := [decision.choice for decision in offered if decision.change(before, after) < 0]:
            walk.attempt(combined(good, start), builder)
    return bool(batch)


def _make_move(move: str, walk: Walk, builder: Builder) -> None:
    size = walk.size or 1
    weight = walk.weights.get(move, 1.0)
    if move == _FUNCTIONS:
        has_more = True
        with suppress(PassError):
            has_more = _decide_functions(walk, builder)
        has_helped = (walk.size or 1) < size
        walk.weights[move] = (weight if has_helped else weight * _AFTER_FAILED_BATCH) if has_more else 0
        return
    change = walk.attempt(toggled(walk.best, move), builder)
    walk.weights[move] = weight * (_AFTER_CHANGE if change else _AFTER_NO_CHANGE)
    walk.tried.add(move)
    walk.gains.setdefault(move, max(-change / size, 0))
    if change and move not in walk.effective:
        walk.effective.append(move)


def _next_move(walk: Walk, priors: Priors, builder: Builder) -> str | None:
    def worth(move: str) -> float:
        gain = _FUNCTIONS_GAIN if move == _FUNCTIONS else priors.gain(move) + _LEAST_GAIN
        if move in priors.portfolio[0] and move not in walk.best:
            gain = max(gain, _GAIN_OF_MISSING)
        return gain * walk.weights.get(move, 1.0) / _COSTS.get(move.partition(":")[0], 1.0)

    moves = (move for move in (_FUNCTIONS, *builder.menu) if move not in walk.tried and worth(move))
    return max(moves, key=worth, default=None)


def _jump(walk: Walk, builder: Builder) -> None:
    walk.failed_jumps += 1
    moves = walk.rng.sample(walk.effective, min(_JUMP_SIZE, len(walk.effective)))
    walk.attempt(reduce(toggled, moves, walk.best), builder)
    walk.finished = walk.failed_jumps >= _MOST_JUMPS


def descend(priors: Priors, walk: Walk, seconds: float, builder: Builder) -> Walk:
    """Goes on for about `seconds` of CPU time. Even with none, it tries the earlier set and the first mined one."""
    end = cpu_seconds() + seconds
    starts = [tuple(filter(builder.offers, choices)) for choices in priors.portfolio]
    if not walk.starts_tried:
        for choices in ((), tuple(filter(builder.offers, builder.earlier)), starts[0]):
            walk.attempt(choices, builder)
        for remedy in filter(builder.offers, builder.remedies):
            for choices in ((), starts[0]) if walk.size is None else ():
                walk.attempt(combined([remedy], choices), builder)
        # The other starts are parts of the first, so they are only worth a build if that has not helped.
        walk.starts_tried = len(starts) if walk.best else 1
    last_step = 0.0
    while not walk.finished and (began := cpu_seconds()) + last_step / 2 < end:
        if walk.starts_tried < len(starts):
            walk.attempt(starts[walk.starts_tried], builder)
            walk.starts_tried += 1
        elif not walk.size:
            walk.finished = True
        elif move := _next_move(walk, priors, builder):
            _make_move(move, walk, builder)
        else:
            _jump(walk, builder)
        last_step = cpu_seconds() - began
    return walk
