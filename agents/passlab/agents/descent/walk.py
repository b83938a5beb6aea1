"""The descent on one file or image, a slice of time at a time.

A build takes a tenth of a second or more, so a budget is some tens of them, which is too few to breed a population.
The descent switches one choice at a time, in the order of what each is expected to save for what it costs to try.
"""

import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce

from passlab.agents.descent import functions
from passlab.agents.descent.switches import Draft, adding, outcomes, switched_everywhere
from passlab.agents.search.priors import Priors
from passlab.builds.choices import Choices, combined, toggled
from passlab.compilers.modules import PassError
from passlab.compilers.options.builder import Advice, Builder
from passlab.system.clock import cpu_seconds

_FUNCTIONS = "functions"
"""The move that tries a batch of choices about single functions. Every other move switches the choice of its name."""
_FUNCTIONS_GAIN = 0.0025
# A batch takes about this many builds, each like that for an option of the optimiser.
_BUILDS_PER_BATCH = 1.75
_OPTIMISER_OPTION = "opt:"
# A prediction that fails takes all the others since the last build with it, so there are never more than this.
_MOST_PREDICTIONS = 6
# A move's weight is multiplied by these once it has changed the size, has changed nothing, or is a batch that failed.
_AFTER_CHANGE = 0.1
_AFTER_NO_CHANGE = 0.02
_AFTER_FAILED_BATCH = 0.8
_LEAST_GAIN = 2e-5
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
    predicted: Draft | None = None
    """A set that is predicted to beat `best`, and has not been built yet."""
    starts_tried: int = 0
    advice: Advice | None = None
    """The policy's, or None until it has been asked."""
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

    def attempt(self, choices: Choices, builder: Builder) -> None:
        """Keeps the choices if they are smaller, or as small and fewer."""
        try:
            size = builder.cost(choices)
        except PassError:
            return
        if self.size is not None and size < self.size:
            self.failed_jumps = 0
            self.tried.clear()
        if self.size is None or (size, len(choices)) < (self.size, len(self.best)):
            self.best = choices
            self.size = size

    @property
    def draft(self) -> Draft:
        """What the next move starts from."""
        return self.predicted or Draft(self.best, self.size or 0)

    def adopt(self, draft: Draft, builder: Builder) -> None:
        self.predicted = draft
        if not draft.predictions or draft.predictions >= _MOST_PREDICTIONS:
            self.confirm(builder)

    def confirm(self, builder: Builder) -> None:
        """Builds the predicted set, if there is one, and keeps it if it really is better."""
        if self.predicted:
            self.attempt(self.predicted.choices, builder)
        self.predicted = None


def _decide_functions(walk: Walk, builder: Builder) -> bool:
    """Tries a batch of decisions in one build, and then the good ones. Returns False if none was left to try."""
    start = walk.best
    scores = walk.advice.scores if walk.advice else {}
    batch = functions.next_batch(start, builder, scores, walk.decided, walk.rng)
    walk.decided |= {decision.choice for decision in batch}
    offered = [decision for decision in batch if builder.offers(decision.choice)]
    if offered:
        walk.attempt(combined(functions.helpful(offered, start, builder), start), builder)
    return bool(batch)


def _follow_policy(walk: Walk, builder: Builder) -> None:
    """Tries the policy's choices about functions with the best options so far, and then with its own options."""
    walk.advice = Advice()
    with suppress(PassError):
        walk.advice = builder.advice()
    for options in (walk.best, walk.advice.options):
        walk.attempt(combined(walk.advice.about_functions, options), builder)


def _try_functions(walk: Walk, builder: Builder) -> None:
    size = walk.draft.size
    weight = walk.weights.get(_FUNCTIONS, 1.0)
    has_more = True
    with suppress(PassError):
        has_more = _decide_functions(walk, builder)
    if not has_more:
        weight = 0
    elif walk.draft.size >= size:
        weight *= _AFTER_FAILED_BATCH
    walk.weights[_FUNCTIONS] = weight


def _switch(draft: Draft, choice: str, builder: Builder) -> tuple[Draft, bool]:
    """The best of the draft and what switching the choice makes of it, and whether the choice changed any size."""
    try:
        switched = outcomes(draft, choice, builder)
    except PassError:
        return draft, False
    best = min([draft, *switched], key=lambda each: (each.size, len(each.choices)))
    return best, any(each.size != draft.size for each in switched)


def _prior_name(choice: str, draft: Draft, priors: Priors) -> str:
    is_missing = choice in priors.portfolio[0] and choice not in draft.choices
    return adding(choice) if is_missing else choice


def _try_choices(choices: Sequence[str], walk: Walk, priors: Priors, builder: Builder) -> None:
    """They are built side by side from one draft. One that helps is built again if another has helped before it."""
    first = walk.draft
    builder.build_ahead([switched_everywhere(first.choices, choice) for choice in choices])
    for choice in choices:
        start = first
        best, has_acted = _switch(start, choice, builder)
        if best is not start and walk.draft != first:
            start = walk.draft
            best, has_acted = _switch(start, choice, builder)
        if best is not start:
            walk.adopt(best, builder)
        walk.weights[choice] = walk.weights.get(choice, 1.0) * (_AFTER_CHANGE if has_acted else _AFTER_NO_CHANGE)
        walk.tried.add(choice)
        walk.gains.setdefault(_prior_name(choice, start, priors), 1 - best.size / start.size)
        if has_acted and choice not in walk.effective:
            walk.effective.append(choice)


def _next_moves(walk: Walk, priors: Priors, builder: Builder) -> list[str]:
    """The untried moves, by what each is expected to save for the time that it takes."""

    def worth(move: str) -> float:
        if move == _FUNCTIONS:
            gain = _FUNCTIONS_GAIN
            effort = _BUILDS_PER_BATCH * builder.effort(_OPTIMISER_OPTION)
        else:
            gain = priors.gain(_prior_name(move, walk.draft, priors)) + _LEAST_GAIN
            effort = builder.effort(move)
        if walk.predicted and not builder.can_confine(move):
            effort += 1  # The prediction has to be built first.
        return gain * walk.weights.get(move, 1.0) / effort

    worths = {move: worth(move) for move in (_FUNCTIONS, *builder.menu) if move not in walk.tried}
    return sorted(filter(worths.get, worths), key=lambda move: -worths[move])


def _make_moves(moves: Sequence[str], walk: Walk, priors: Priors, builder: Builder) -> None:
    """Makes the first move, and as many of the next as the builder can build at once."""
    together = [move for move in moves[: builder.width] if move != _FUNCTIONS]
    if moves[0] == _FUNCTIONS or not all(map(builder.can_confine, together)):
        walk.confirm(builder)
    if moves[0] == _FUNCTIONS:
        _try_functions(walk, builder)
    else:
        _try_choices(together, walk, priors, builder)


def _jump(walk: Walk, builder: Builder) -> None:
    walk.confirm(builder)
    walk.failed_jumps += 1
    moves = walk.rng.sample(walk.effective, min(_JUMP_SIZE, len(walk.effective)))
    walk.attempt(reduce(toggled, moves, walk.best), builder)
    walk.finished = walk.failed_jumps >= _MOST_JUMPS


def descend(
    priors: Priors, walk: Walk, seconds: float, builder: Builder, goes_on: Callable[[], bool] = lambda: True
) -> Walk:
    """Goes on for about `seconds` of CPU time. Even with none, it tries the earlier set and the first mined one.

    `goes_on` is asked before each move.
    """
    end = cpu_seconds() + seconds
    starts = [tuple(filter(builder.offers, choices)) for choices in priors.portfolio]
    if not walk.starts_tried:
        for choices in ((), tuple(filter(builder.offers, builder.earlier)), starts[0]):
            walk.attempt(choices, builder)
        for remedy in filter(builder.offers, builder.remedies):
            for choices in ((), starts[0]) if walk.size is None else ():
                walk.attempt(combined([remedy], choices), builder)
        walk.starts_tried = 1
    if walk.advice is None and cpu_seconds() < end:
        _follow_policy(walk, builder)
    last_step = 0.0
    while not walk.finished and cpu_seconds() + last_step / 2 < end and goes_on():
        began = cpu_seconds()
        if walk.starts_tried < len(starts):
            walk.attempt(starts[walk.starts_tried], builder)
            walk.starts_tried += 1
        elif not walk.size:
            walk.finished = True
        elif moves := _next_moves(walk, priors, builder):
            _make_moves(moves, walk, priors, builder)
        else:
            _jump(walk, builder)
        last_step = cpu_seconds() - began
    walk.confirm(builder)
    return walk
