"""Choices about single functions and calls. Many can be tried in one build, since each shows in its own functions."""

import random
from collections import Counter
from collections.abc import Iterator, Set
from typing import NamedTuple

from passlab.builds.elf import Image
from passlab.builds.stages import CALL, FUNCTION, Choices

# About what a function costs beside its code: an entry in the unwind tables, and alignment.
_OVERHEAD = 24
_CALL_BYTES = 12
_MOST_GROWTH = 200

Calls = dict[str, Counter[str]]
"""For each function that a module defines, how often each of those calls it."""


class Decision(NamedTuple):
    choice: str
    touches: frozenset[str]
    """The functions whose size it can change."""
    promise: float

    def change(self, before: Image, after: Image) -> int:
        def size(image: Image) -> int:
            return sum(image.functions[name] + _OVERHEAD for name in self.touches if name in image.functions)

        lost = self.touches & before.exported - after.exported
        return 0 if lost else size(after) - size(before)


def calls_in(ir: str) -> Calls:
    bodies = {function[1]: function[0] for function in FUNCTION.finditer(ir)}
    calls: Calls = {name: Counter() for name in bodies}
    for caller, body in bodies.items():
        for callee in CALL.findall(body):
            if callee in calls and callee != caller:
                calls[callee][caller] += 1
    return calls


def _decisions(first: Calls, last: Calls, image: Image) -> Iterator[Decision]:
    """From the calls before and after optimisation."""
    hosts: dict[str, set[str]] = {}

    def hosts_of(name: str) -> set[str]:
        """The functions that now hold a copy of this one's code."""
        if name not in hosts:
            hosts[name] = {name} & last.keys()
            hosts[name] |= set().union(*(hosts_of(caller) for caller in first[name] if inlined(name, caller)))
        return hosts[name]

    def inlined(callee: str, caller: str) -> bool:
        return callee not in last or not all(host in last[callee] for host in hosts_of(caller))

    for callee, callers in first.items():
        size, left = image.functions.get(callee, 0), last.get(callee, Counter())
        if size:
            yield Decision(f"optsize:{callee}", frozenset([callee]), 0.3)
        saved = (size + _OVERHEAD) * (callee not in image.exported)
        if left and (growth := left.total() * (size - _CALL_BYTES) - saved) < _MOST_GROWTH:
            yield Decision(f"inline:{callee}", frozenset([callee, *left]), 2 - max(growth, 0) / 120)
        if gone := [caller for caller in callers if inlined(callee, caller)]:
            touched = frozenset([callee]).union(*map(hosts_of, gone))
            yield Decision(f"noinline:{callee}", touched, 1 + (callers.total() > 1))
        for caller in callers if len(callers) > 1 else ():
            if caller in gone or size < _MOST_GROWTH / 2:
                choice = f"{'noinline' if caller in gone else 'inline'}:{callee}@{caller}"
                yield Decision(choice, frozenset([*hosts_of(caller), *([] if callee in last else [callee])]), 0.5)


def batch(
    first: Calls, last: Calls, image: Image, tried: Set[str], choices: Choices, rng: random.Random
) -> list[Decision]:
    """Untried decisions that touch no function in common."""
    fresh = [d for d in _decisions(first, last, image) if d.choice not in tried and d.choice not in choices]
    chosen, taken = [], set[str]()
    for decision in sorted(fresh, key=lambda d: -(d.promise + rng.random()) / len(d.touches or "-") ** 0.3):
        if decision.touches and taken.isdisjoint(decision.touches):
            chosen.append(decision)
            taken |= decision.touches
    return chosen
