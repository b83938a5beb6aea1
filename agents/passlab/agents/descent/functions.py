"""Choices about single functions and calls. Many can be tried in one build, since each shows in its own functions."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from passlab.builds.choices import Choices, combined
from passlab.builds.ir import Calls
from passlab.compilers.options.builder import Builder

OF_ONE_FUNCTION = ("optsize", "frame")
OF_CALLS = ("inline", "noinline")
"""The kinds of decision."""

# About what a function costs beside its code: an entry in the unwind tables, and alignment.
_FUNCTION_BYTES = 24
_CALL_BYTES = 12
# Inlining is not tried if it is expected to add this many bytes.
_MOST_GROWTH = 200
# A frame pointer that the policy scores lower than this is not tried.
_LEAST_FRAME_SCORE = -5


class Decision(NamedTuple):
    choice: str
    touches: frozenset[str]
    """The functions whose size it can change."""
    priority: float

    def change(self, before: Mapping[str, int], after: Mapping[str, int]) -> int:
        """The bytes that it adds, given the functions of a build with it and with others that touch other functions."""
        return sum(after.get(name, 0) - before.get(name, 0) for name in self.touches)


class Inlining:
    """Where the optimiser has put the code of each function, as the calls before and after it show."""

    def __init__(self, first: Calls, last: Calls) -> None:
        self.first = first
        self.last = last
        self._hosts: dict[str, set[str]] = {}

    def hosts_of(self, name: str) -> set[str]:
        """The functions that now hold a copy of this one's code."""
        if name not in self._hosts:
            # The entry is made first, since a function may call itself through others.
            self._hosts[name] = {name} & self.last.keys()
            callers = [caller for caller in self.first.get(name, ()) if self.is_inlined(name, caller)]
            self._hosts[name] |= set().union(*map(self.hosts_of, callers))
        return self._hosts[name]

    def is_inlined(self, callee: str, caller: str) -> bool:
        return callee not in self.last or not all(host in self.last[callee] for host in self.hosts_of(caller))

    def touched_by(self, choice: str) -> frozenset[str]:
        """The functions whose size can change if a decision is taken back. It is empty for any other choice."""
        kind, _, subject = choice.partition(":")
        callee, _, caller = subject.partition("@")
        if kind in OF_ONE_FUNCTION:
            return frozenset([callee, *self.hosts_of(callee)])
        if kind in OF_CALLS:
            callers = [caller] if caller else self.first.get(callee, ())
            return frozenset([callee]).union(*map(self.hosts_of, callers))
        return frozenset()


def _decisions(inlining: Inlining, sizes: Mapping[str, int], staying: Set[str]) -> Iterator[Decision]:
    """Every decision that is worth a try. The functions in `staying` take their bytes even if nothing calls them."""
    for callee, callers in inlining.first.items():
        size = sizes.get(callee, 0)
        if size:
            yield Decision(f"optsize:{callee}", frozenset([callee]), 0.3)

        calls_left = inlining.last.get(callee, Counter())
        saved = 0 if callee in staying else size + _FUNCTION_BYTES
        growth = calls_left.total() * (size - _CALL_BYTES) - saved
        if size and calls_left and growth < _MOST_GROWTH:
            yield Decision(f"inline:{callee}", frozenset([callee, *calls_left]), 2 - max(growth, 0) / 120)

        inlined_into = [caller for caller in callers if inlining.is_inlined(callee, caller)]
        if inlined_into:
            touched = frozenset([callee]).union(*map(inlining.hosts_of, inlined_into))
            yield Decision(f"noinline:{callee}", touched, 2 if callers.total() > 1 else 1)

        for caller in callers if len(callers) > 1 else ():
            touched = frozenset(inlining.hosts_of(caller) | ({callee} - inlining.last.keys()))
            if caller in inlined_into:
                yield Decision(f"noinline:{callee}@{caller}", touched, 0.5)
            elif size < _MOST_GROWTH / 2:
                yield Decision(f"inline:{callee}@{caller}", touched, 0.5)


def _advised(decisions: Iterable[Decision], scores: Mapping[str, float]) -> Iterator[Decision]:
    """The decisions, with the policy's priority where it has a score, and the frame pointers that it half expects."""

    def priority(choice: str) -> float:
        return 1 + math.tanh(scores[choice] / 4)

    for decision in decisions:
        yield decision._replace(priority=priority(decision.choice)) if decision.choice in scores else decision
    for choice, score in scores.items():
        kind, _, name = choice.partition(":")
        if kind == "frame" and score > _LEAST_FRAME_SCORE:
            yield Decision(choice, frozenset([name]), priority(choice))


def _batch(decisions: Iterable[Decision], rng: random.Random) -> list[Decision]:
    """Some that touch no function in common. Those with a high priority are preferred, as are those that touch few."""
    chosen = []
    taken: set[str] = set()
    for decision in sorted(decisions, key=lambda each: -(each.priority + rng.random()) / len(each.touches) ** 0.3):
        if taken.isdisjoint(decision.touches):
            chosen.append(decision)
            taken |= decision.touches
    return chosen


def next_batch(
    start: Choices, builder: Builder, scores: Mapping[str, float], tried: Set[str], rng: random.Random
) -> list[Decision]:
    """Untried decisions about functions that are in the image. `scores` are the policy's. Raises PassError."""
    calls = builder.calls(start)
    if not calls:
        return []
    image = builder.image(start)
    sizes = {name: image.functions[name] for name in builder.function_sizes(start)}
    decisions = _advised(_decisions(Inlining(*calls), sizes, image.exported - builder.collectable), scores)
    fresh = (each for each in decisions if each.choice not in tried and each.choice not in start)
    return _batch((each for each in fresh if not each.touches.isdisjoint(sizes)), rng)


def helpful(batch: Sequence[Decision], start: Choices, builder: Builder) -> list[str]:
    """The choices of the batch that save bytes and lose no symbol, as one build shows. Raises PassError."""
    choices = combined((decision.choice for decision in batch), start)
    lost = builder.image(start).exported - builder.image(choices).exported
    before = builder.function_sizes(start)
    after = builder.function_sizes(choices)
    return [each.choice for each in batch if each.touches.isdisjoint(lost) and each.change(before, after) < 0]
