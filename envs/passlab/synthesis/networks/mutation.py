"""The kernel that shortens the end of a network, by changing it at random and then repairing it.

It runs the network on 64 arrays of zeros and ones at once: a place holds one bit of each, in a word.
"""

from typing import Any, NamedTuple

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import uint64
from numpy.typing import NDArray

from passlab.synthesis.kernels import inline_kernel, inner_kernel, kernel, random_below

_UPHILL_ODDS = 20_000
"""One candidate in this many may be longer than the network that it came from, to leave a dead end."""


class Task(NamedTuple):
    start: NDArray[uint64]
    """For each place, the words of the arrays that the start of the network leaves."""
    goal: NDArray[uint64]
    """The same arrays, sorted."""
    first_place: int
    last_place: int
    """The places from the first to the last, inclusive, must reach the goal."""
    symmetric: bool
    """Whether each comparator in a list also stands for its mirror image, which halves what must be found."""
    wires: NDArray[uint64]
    """Scratch space like `start`."""
    random: NDArray[uint64]


@inline_kernel
def _compare(wires: Any, first: Any, second: Any) -> bool:
    """Applies one comparator, and says whether it changed any array."""
    lows = wires[first]
    highs = wires[second]
    changed = uint64(0)
    for word in range(len(lows)):
        exchanged = lows[word] & ~highs[word]
        lows[word] ^= exchanged
        highs[word] ^= exchanged
        changed |= exchanged
    return bool(changed)


@inner_kernel
def _apply(task: Task, first: Any, second: Any) -> int:
    """Applies an entry of a list, and gives the number of its comparators that did anything."""
    last = len(task.wires) - 1
    useful = int(_compare(task.wires, first, second))
    if task.symmetric:
        useful += _compare(task.wires, last - second, last - first)
    return useful


@inner_kernel
def _repairing_comparator(task: Task) -> tuple[int, int]:
    """A random comparator that moves a misplaced bit of some array toward its place, or (0, 0) if there is none."""
    places, words = task.wires.shape
    wanted = task.last_place - task.first_place + 1
    offset = random_below(task.random, wanted)
    for index in range(wanted):
        place = task.first_place + (index + offset) % wanted
        for word in range(words):
            wrong = task.wires[place, word] ^ task.goal[place, word]
            if wrong:
                bit = uint64(1) << trailing_zeros(wrong)
                is_one = task.wires[place, word] & bit
                # A misplaced one has a zero somewhere after it, and a misplaced zero has a one before it.
                lowest, count = (place + 1, places - place - 1) if is_one else (0, place)
                while True:
                    other = lowest + random_below(task.random, count)
                    if task.wires[other, word] & bit != is_one:
                        return min(place, other), max(place, other)
    return 0, 0


@inner_kernel
def _complete(task: Task, entries: Any, length: Any, most_comparators: Any) -> tuple[int, int]:
    """Drops the entries that do nothing, and appends more until the goal is reached or there are too many.

    It gives the number of entries and the number of comparators.
    """
    for place in range(len(task.wires)):
        for word in range(task.wires.shape[1]):
            task.wires[place, word] = task.start[place, word]
    kept = 0
    comparators = 0
    index = 0
    while comparators <= most_comparators:
        first, second = (entries[index, 0], entries[index, 1]) if index < length else _repairing_comparator(task)
        if first == second and index >= length:
            break
        index += 1
        useful = _apply(task, first, second)
        if useful:
            entries[kept, 0] = first
            entries[kept, 1] = second
            kept += 1
            comparators += useful
    return kept, comparators


@inline_kernel
def _set(entries: Any, index: Any, one_place: Any, other_place: Any) -> None:
    entries[index, 0] = min(one_place, other_place)
    entries[index, 1] = max(one_place, other_place)


@inner_kernel
def _mutate(task: Task, entries: Any, length: Any) -> None:
    """Changes one or two entries. One with the same place twice does nothing, and is dropped later."""
    places = len(task.wires)
    index = random_below(task.random, length)
    other = random_below(task.random, length)
    kind = random_below(task.random, 6)
    if kind == 0:
        other = min(index + 1 + random_below(task.random, 3), length - 1)
    first, second = entries[index, 0], entries[index, 1]
    other_first, other_second = entries[other, 0], entries[other, 1]
    if random_below(task.random, 2):
        first, second = second, first
    if kind <= 1:
        _set(entries, index, other_first, other_second)
        _set(entries, other, first, second)
    elif kind == 2:
        _set(entries, index, first, other_first)
        _set(entries, other, second, other_second)
    elif kind == 3:
        _set(entries, index, first, random_below(task.random, places))
    elif kind == 4:
        _set(entries, index, random_below(task.random, places), random_below(task.random, places))
    else:
        _set(entries, index, first, first)


@inline_kernel
def _copy(source: Any, target: Any, length: Any) -> None:
    for index in range(length):
        _set(target, index, source[index, 0], source[index, 1])


@kernel
def shorten(task: Task, lists: Any, candidates: int) -> int:
    """Tries so many candidates, using three lists of entries. The best is left in the third, and its length given."""
    current, candidate, best = lists[0], lists[1], lists[2]
    room = len(current) - 3
    comparators = room + 1
    length = 0
    while comparators > room:
        length, comparators = _complete(task, current, 0, room)
    _copy(current, best, length)
    best_length = length
    fewest = comparators
    for _ in range(candidates if length else 0):
        _copy(current, candidate, length)
        for _ in range(1 + random_below(task.random, 2)):
            _mutate(task, candidate, length)
        limit = comparators if random_below(task.random, _UPHILL_ODDS) else min(comparators + 2, room)
        new_length, new_comparators = _complete(task, candidate, length, limit)
        if new_comparators <= limit:
            current, candidate = candidate, current
            length = new_length
            comparators = new_comparators
            if comparators < fewest:
                _copy(current, best, length)
                best_length = length
                fewest = comparators
    return best_length
