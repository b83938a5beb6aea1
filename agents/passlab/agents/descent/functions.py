"""Choices about single functions and calls. Many can be tried in one build, since each shows in its own functions."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import lru_cache
from typing import NamedTuple

from passlab.builds.elf import Image
from passlab.builds.ir import Calls
from passlab.builds.unwind_entries import unwind_bytes

# About what a function costs beside its code: an entry in the unwind tables, and alignment.
_FUNCTION_BYTES = 24
_CALL_BYTES = 12
# Inlining is not tried if it is expected to add this many bytes.
_MOST_GROWTH = 200
# A frame pointer that the policy scores lower than this is not tried.
_LEAST_FRAME_SCORE = -5


@lru_cache(maxsize=2)
def _sizes(image: Image) -> dict[str, int]:
    """The bytes of each function, with its entry in the unwind tables."""
    entries = unwind_bytes(image)
    return {name: size + entries.get(name, _FUNCTION_BYTES) for name, size in image.functions.items()}


class Decision(NamedTuple):
    choice: str
    touches: frozenset[str]
    """The functions whose size it can change."""
    priority: float

    def change(self, before: Image, after: Image) -> int:
        """The bytes that it adds, given a build with it and with other decisions that touch other functions."""

        def size(image: Image) -> int:
            sizes = _sizes(image)
            return sum(sizes.get(name, 0) for name in self.touches)

        loses_symbol = self.touches & before.exported - after.exported
        return 0 if loses_symbol else size(after) - size(before)


def _decisions(first: Calls, last: Calls, image: Image) -> Iterator[Decision]:
    """Every decision that is worth a try, given the calls before and after optimisation."""
    hosts: dict[str, set[str]] = {}

    def hosts_of(name: str) -> set[str]:
        """The functions that now hold a copy of this one's code."""
        if name not in hosts:
            hosts[name] = {name} & last.keys()
            hosts[name] |= set().union(*(hosts_of(caller) for caller in first[name] if is_inlined(name, caller)))
        return hosts[name]

    def is_inlined(callee: str, caller: str) -> bool:
        return callee not in last or not all(host in last[callee] for host in hosts_of(caller))

    for callee, callers in first.items():
        size = image.functions.get(callee, 0)
        if size:
            yield Decision(f"optsize:{callee}", frozenset([callee]), 0.3)

        calls_left = last.get(callee, Counter())
        saved = 0 if callee in image.exported else size + _FUNCTION_BYTES
        growth = calls_left.total() * (size - _CALL_BYTES) - saved
        if calls_left and growth < _MOST_GROWTH:
            yield Decision(f"inline:{callee}", frozenset([callee, *calls_left]), 2 - max(growth, 0) / 120)

        inlined_into = [caller for caller in callers if is_inlined(callee, caller)]
        if inlined_into:
            touched = frozenset([callee]).union(*map(hosts_of, inlined_into))
            yield Decision(f"noinline:{callee}", touched, 2 if callers.total() > 1 else 1)

        for caller in callers if len(callers) > 1 else ():
            touched = frozenset(hosts_of(caller) | ({callee} - last.keys()))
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


def batch(
    first: Calls, last: Calls, image: Image, scores: Mapping[str, float], tried: Set[str], rng: random.Random
) -> list[Decision]:
    """Untried decisions that touch no function in common. `scores` are the policy's.

    Those that the policy favours are preferred, as are those that touch few functions.
    """
    decisions = _advised(_decisions(first, last, image), scores)
    fresh = [decision for decision in decisions if decision.touches and decision.choice not in tried]
    chosen = []
    taken: set[str] = set()
    for decision in sorted(fresh, key=lambda each: -(each.priority + rng.random()) / len(each.touches) ** 0.3):
        if taken.isdisjoint(decision.touches):
            chosen.append(decision)
            taken |= decision.touches
    return chosen
