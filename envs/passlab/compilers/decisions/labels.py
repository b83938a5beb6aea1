"""Measures what each decision about a file does by itself. One build labels many, since each shows in its functions."""

import random
import zlib
from collections.abc import Callable, Iterator, Sequence

from passlab.builds.choices import Choices
from passlab.builds.elf import Image
from passlab.builds.policy.decisions import Decision
from passlab.builds.policy.outline import Outline
from passlab.builds.tools import CompileError
from passlab.compilers.decisions.attribution import bytes_by_function

_MOST_BATCHES = 8
# After this many batches, a build is not spent on one decision alone.
_MOST_BATCHES_OF_ONE = 4

Label = dict[str, float]
"""The bytes that a decision adds to each function that it changes."""
Build = Callable[..., Image]
"""Takes the choices to switch, and then any more of the compiler's options."""


def _batches(decisions: Sequence[Decision]) -> Iterator[list[Decision]]:
    """Groups of decisions that touch no function in common. A large file has some left over."""
    rng = random.Random(zlib.crc32(" ".join(decision.choice for decision in decisions).encode()))
    waiting = rng.sample(decisions, len(decisions))
    for number in range(_MOST_BATCHES):
        batch = []
        left = []
        taken: set[str] = set()
        for decision in waiting:
            if taken.isdisjoint(decision.touches):
                batch.append(decision)
                taken |= decision.touches
            else:
                left.append(decision)
        if not batch or (len(batch) == 1 and number >= _MOST_BATCHES_OF_ONE):
            return
        yield batch
        waiting = left


def _nearest(name: str, owners: dict[str, str], outline: Outline) -> set[str]:
    """The decisions that touch the functions which are fewest calls away from this one."""
    seen = {name}
    frontier = {name}
    while frontier and frontier.isdisjoint(owners):
        functions = [outline.functions[each] for each in frontier if each in outline.functions]
        frontier = {call.callee for function in functions for call in function.calls} - seen
        seen |= frontier
    return {owners[each] for each in frontier if each in owners}


def label_functions(decisions: Sequence[Decision], outline: Outline, build: Build) -> dict[str, Label]:
    """The labels of as many decisions as a few builds can tell. `outline` is from before inlining."""
    labels: dict[str, Label] = {}
    before = bytes_by_function(build((), "-ffunction-sections"))
    for batch in _batches(decisions):
        choices: Choices = tuple(decision.choice for decision in batch)
        try:
            after = bytes_by_function(build(choices, "-ffunction-sections"))
        except CompileError:
            continue
        owners = {name: decision.choice for decision in batch for name in decision.touches}
        labels |= {choice: {} for choice in choices}
        for name in sorted(before.keys() | after.keys()):
            change = after.get(name, 0) - before.get(name, 0)
            # A function that no decision touches has changed because one that it calls has, or through outlining.
            causes = _nearest(name, owners, outline) if change else set()
            for choice in causes:
                labels[choice][name] = change / len(causes)
    return labels
