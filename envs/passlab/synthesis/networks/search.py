"""Searches for a short network through a pool. No network, and no known optimum, is written into it.

An attempt chooses the start of a network greedily, to leave few distinct arrays of zeros and ones. It then
searches at random for a short end that finishes those arrays.
"""

import itertools
import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from passlab.compilers.jobs import Job, Pool
from passlab.synthesis.networks.networks import Network, Swap, swaps, wanted_places

Patterns = NDArray[np.int64]
"""Distinct arrays of zeros and ones, each as a number whose bit i is the value at place i."""
_MOST_CANDIDATES = 500_000


def _mirror(swap: Swap, inputs: int) -> Swap:
    return inputs - 1 - swap[1], inputs - 1 - swap[0]


def _exchanged(patterns: Patterns, swap: Swap) -> tuple[NDArray[np.bool_], Patterns]:
    """Which patterns a comparator changes, and what those become."""
    both = 1 << swap[0] | 1 << swap[1]
    changed = patterns & both == 1 << swap[0]
    return changed, patterns[changed] ^ both


def _run(network: Sequence[Swap], patterns: Patterns) -> tuple[list[Swap], Patterns]:
    """The comparators that change any pattern, and the patterns that are left."""
    useful = []
    for swap in network:
        changed, results = _exchanged(patterns, swap)
        if len(results):
            useful.append(swap)
            patterns = np.union1d(patterns[~changed], results)
    return useful, patterns


def _uncertainty(patterns: Patterns, inputs: int) -> NDArray[np.float64]:
    """For each comparator, how many patterns have its two places in their less common order."""
    bits = (patterns >> np.arange(inputs)[:, None] & 1).astype(float)
    descending = bits @ (1 - bits).T
    return np.asarray(np.minimum(descending, descending.T)[np.triu_indices(inputs, 1)])


def _greedy_start(
    inputs: int, patterns: Patterns, symmetric: bool, most_patterns: float, random: np.random.Generator
) -> tuple[list[Swap], Patterns]:
    """Adds the comparator whose outcome is least certain, favouring shallow ones, until few patterns are left."""
    layer_discount = random.choice([0.05, 0.05, 0.7])
    breaks_ties_in_order = random.random() < 0.5
    choices = swaps(inputs)
    network: list[Swap] = []
    depths = np.zeros(inputs)
    while len(patterns) > most_patterns:
        scores = _uncertainty(patterns, inputs) * layer_discount ** depths[np.array(choices)].max(axis=1)
        if not scores.any():
            break
        tied = np.flatnonzero(scores == scores.max())
        swap = choices[tied[0] if breaks_ties_in_order else random.choice(tied)]
        added, patterns = _run([swap, _mirror(swap, inputs)] if symmetric else [swap], patterns)
        network += added
        for places in map(list, added):
            depths[places] = depths[places].max() + 1
    return network, patterns


def _as_words(patterns: Patterns, inputs: int) -> NDArray[np.uint64]:
    """A row for each place, with its bit of every pattern. The padding is the pattern of zeros, which is sorted."""
    padded = np.pad(patterns, (0, -len(patterns) % 64))
    bits = (padded >> np.arange(inputs)[:, None] & 1).astype(np.uint8)
    return np.packbits(bits, axis=1).view(np.uint64)


def _without_dead_comparators(network: Sequence[Swap], places: range) -> tuple[Swap, ...]:
    """Only the comparators that can affect the wanted places."""
    live = set(places)
    kept = []
    for swap in reversed(network):
        if live.intersection(swap):
            live.update(swap)
            kept.append(swap)
    return tuple(reversed(kept))


def _attempt(inputs: int, median: bool, seed: Sequence[int]) -> Network:
    from passlab.synthesis.kernels import random_state  # Only the sandboxes need Numba.
    from passlab.synthesis.networks.mutation import Task, shorten

    random = np.random.default_rng(seed)
    if inputs % 2 and not median and random.random() < 0.5:
        # Symmetry helps most with an even number of inputs. With the largest value last, its comparators do nothing.
        larger = _attempt(inputs + 1, median, (*seed, 1))
        return Network(inputs, tuple(swap for swap in larger.swaps if inputs not in swap))
    places = wanted_places(inputs, median)
    patterns = np.arange(1 << inputs)
    if median:  # A network is monotonic, so it is enough that it is right where the median is just 0 or just 1.
        patterns = patterns[np.isin(inputs - np.bitwise_count(patterns), (places[0], places[0] + 1))]
    symmetric = bool(random.random() < (0.3 if inputs % 2 else 0.7)) and not (median and inputs % 2 == 0)
    start, patterns = _greedy_start(inputs, patterns, symmetric, inputs * 2 ** random.uniform(3, 5.3), random)
    patterns = random.permutation(patterns)
    ones = np.bitwise_count(patterns).astype(np.int64)
    sorted_patterns = (1 << inputs) - (1 << (inputs - ones))
    words = _as_words(patterns, inputs)
    goal = _as_words(sorted_patterns, inputs)
    task = Task(words, goal, places[0], places[-1], symmetric, words.copy(), random_state(random))
    lists = np.zeros((3, 4 * inputs * inputs, 2), np.int64)
    length = shorten(task, lists, min(_MOST_CANDIDATES, 20 * 3**inputs))
    end = [(first, second) for first, second in lists[2, :length].tolist()]
    if symmetric:
        end = [image for swap in end for image in (swap, _mirror(swap, inputs))]
    return Network(inputs, _without_dead_comparators(start + _run(end, patterns)[0], places), median)


def search(inputs: int, median: bool, pool: Pool, budget: float, seed: int) -> Iterator[tuple[Network, int]]:
    """Yields the shortest network and the number of attempts so far, after each round of attempts.

    It ends after `budget` seconds, or after many attempts without a shorter network, but makes at least one round.
    """
    deadline = time.monotonic() + budget
    patience = 2 ** max(2, inputs - 4)
    best = None
    attempts = found_at = 0
    for number in itertools.count():
        jobs = [Job(partial(_attempt, inputs, median, (seed, number, index))) for index in range(pool.size)]
        shortest = min((outcome.unwrap() for outcome in pool.run(jobs)), key=lambda network: len(network.swaps))
        attempts += len(jobs)
        if best is None or len(shortest.swaps) < len(best.swaps):
            best = shortest
            found_at = attempts
        yield best, attempts
        if time.monotonic() >= deadline or attempts - found_at >= patience:
            return
