"""Drops the choices that earn nothing, so that a recipe is short enough to review.

A choice is tested by a build that leaves it out. Every choice is tested, however short the time, unless it has already
been seen to earn bytes in the same project.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from passlab.agents.descent.functions import OF_CALLS, OF_ONE_FUNCTION, Inlining
from passlab.agents.search.priors import Priors
from passlab.builds.choices import Choices, of_kind
from passlab.compilers.modules import PassError
from passlab.compilers.options.builder import Builder
from passlab.system.clock import cpu_seconds

_GROUP = 4
# A choice of the mined start is doubted if leaving it out helps other programs less than this, since it seldom acts.
_SELDOM_ACTS = 4e-4


class Pruned(NamedTuple):
    choices: Choices
    earned: dict[str, int]
    """The bytes that leaving a choice out adds. Choices that were not tested, or that keep a promise, have none."""


class Evidence(NamedTuple):
    """What the project's other files, or an earlier run, have shown."""

    earning: frozenset[str] = frozenset()
    idle: frozenset[str] = frozenset()

    def after(self, tested: Choices, pruned: Pruned) -> Evidence:
        earning = self.earning | pruned.earned.keys()
        return Evidence(earning, self.idle.union(set(tested) - set(pruned.choices)) - earning)


def _without(choices: Choices, group: Iterable[str]) -> Choices:
    left_out = set(group)
    return tuple(choice for choice in choices if choice not in left_out)


def _functions_touched(choices: Choices, builder: Builder) -> dict[str, frozenset[str]]:
    """The functions that each choice can change, for the choices that are about a part of the build."""
    calls = builder.calls(choices) if of_kind(choices, *OF_ONE_FUNCTION, *OF_CALLS) else None
    inlining = Inlining(*calls) if calls else None
    functions = builder.function_sizes(choices) if any("@" in choice for choice in choices) else {}
    touched = {}
    for choice in choices:
        whole, _, part = choice.partition("@")
        if part and builder.can_confine(whole):
            touched[choice] = frozenset(builder.parts(whole, functions).get(part, ()))
        elif inlining:
            touched[choice] = inlining.touched_by(choice)
    return {choice: names for choice, names in touched.items() if names}


def _disjoint_batches(touched: Mapping[str, frozenset[str]]) -> list[list[str]]:
    """Sorts the choices into batches, within which no two touch the same function."""
    batches: list[tuple[list[str], set[str]]] = []
    for choice, functions in touched.items():
        if not any(taken.isdisjoint(functions) for _, taken in batches):
            batches.append(([], set()))
        batch, taken = next(each for each in batches if each[1].isdisjoint(functions))
        batch.append(choice)
        taken |= functions
    return [batch for batch, _ in batches]


class _Pruning:
    def __init__(self, choices: Choices, builder: Builder) -> None:
        self._builder = builder
        self.choices = choices
        self._size = builder.cost(choices)
        self.earned: dict[str, int] = {}
        self.settled: set[str] = set()
        """The choices that have been left out alone since any other was dropped."""

    def test(self, group: Sequence[str]) -> None:
        """Drops the group if it earns nothing, and otherwise tests each half of it."""
        if not group:
            return
        rest = _without(self.choices, group)
        try:
            growth = self._builder.cost(rest) - self._size
        except PassError:
            growth = None
        if growth is not None and growth <= 0:
            self.choices = rest
            self._size += growth
            self.settled.clear()
        elif len(group) > 1:
            self.test(group[: len(group) // 2])
            self.test(group[len(group) // 2 :])
        else:
            self.settled.add(group[0])
            if growth:
                self.earned[group[0]] = growth

    def test_side_by_side(self, batch: Sequence[str], touched: Mapping[str, frozenset[str]]) -> None:
        """One build leaves out the whole batch, and shows each choice's bytes in the functions that it touches."""
        if len(batch) > 1:
            with suppress(PassError):
                before = self._builder.function_sizes(self.choices)
                after = self._builder.function_sizes(_without(self.choices, batch))
                for choice in batch:
                    growth = sum(after.get(name, 0) - before.get(name, 0) for name in touched[choice])
                    if growth > 0:
                        self.earned[choice] = growth
        self.test(_without(tuple(batch), self.earned))


def prune(
    choices: Choices,
    builder: Builder,
    priors: Priors,
    evidence: Evidence,
    seconds: float,
    goes_on: Callable[[], bool] = lambda: True,
) -> Pruned:
    """Tests every choice that is not known to earn bytes, and then the rest while there is CPU time and `goes_on`.

    The choices that are least likely to matter go first, several at once.
    """
    end = cpu_seconds() + seconds
    pruning = _Pruning(choices, builder)
    touched = _functions_touched(choices, builder)
    unproven = _without(choices, evidence.earning)
    idle = [choice for choice in unproven if choice in evidence.idle and choice not in touched]
    others = _without(unproven, [*idle, *touched])
    doubted = [choice for choice in others if choice in priors.portfolio[0] and priors.gain(choice) < _SELDOM_ACTS]

    pruning.test(idle)
    for start in range(0, len(doubted), _GROUP):
        pruning.test(doubted[start : start + _GROUP])
    for choice in _without(others, doubted):
        pruning.test([choice])
    for batch in _disjoint_batches({choice: touched[choice] for choice in unproven if choice in touched}):
        pruning.test_side_by_side(batch, touched)

    # Dropping one choice can leave another with nothing to do, so those that have a figure are tested again too.
    while cpu_seconds() < end and goes_on() and (unsettled := _without(pruning.choices, pruning.settled)):
        pruning.test([min(unsettled, key=lambda choice: (choice in pruning.earned, choice in touched))])
    earned = {choice: pruning.earned[choice] for choice in pruning.choices if choice in pruning.earned}
    return Pruned(pruning.choices, earned)
