"""Drops the choices that earn nothing, so that a recipe is short enough to review."""

from typing import NamedTuple

from passlab.agents.search.priors import Priors
from passlab.builds.choices import Choices
from passlab.compilers.modules import PassError
from passlab.compilers.options.builder import Builder
from passlab.system.clock import cpu_seconds

_GROUP = 4
# A choice of the mined start is doubted if leaving it out helps other programs less than this, since it seldom acts.
_SELDOM_ACTS = 4e-4


class Pruned(NamedTuple):
    choices: Choices
    earned: dict[str, int]
    """The bytes that leaving a choice out would add, for those that there was time to try alone."""


def doubted_among(choices: Choices, priors: Priors) -> Choices:
    return tuple(each for each in choices if each in priors.portfolio[0] and priors.gain(each) < _SELDOM_ACTS)


def prune(choices: Choices, doubted: Choices, seconds: float, builder: Builder) -> Pruned:
    """Leaves choices out for as long as the size does not grow and there is CPU time.

    `doubted` are those that are least likely to matter. They go first, several at once. Choices about single functions
    or files go last, since each was seen to save bytes when it was made.
    """
    end = cpu_seconds() + seconds
    size = builder.cost(choices)
    earned = {}
    groups = [doubted[start : start + _GROUP] for start in range(0, len(doubted), _GROUP)]
    groups += [(choice,) for choice in sorted(choices, key=lambda each: "@" in each) if choice not in doubted]
    while groups and cpu_seconds() < end:
        group = groups.pop(0)
        rest = tuple(choice for choice in choices if choice not in group)
        try:
            growth = builder.cost(rest) - size
        except PassError:
            continue
        if growth <= 0:
            choices = rest
            size += growth
        elif len(group) == 1:
            earned[group[0]] = growth
        else:
            groups[:0] = [group[: len(group) // 2], group[len(group) // 2 :]]
    return Pruned(choices, earned)
