"""Shares jobs among sandboxes, or among machines."""

from collections.abc import Sequence
from typing import Any

from cachetools import LRUCache

from passlab.compilers.jobs import Job

_SLACK = 1.1


class Placement:
    """A program's jobs go where they went before, since its graph is there, unless that place is full."""

    def __init__(self, capacities: Sequence[int]) -> None:
        self._capacities = capacities
        self._lanes = [place for place, capacity in enumerate(capacities) for _ in range(capacity)]
        self._homes: LRUCache[str, list[int]] = LRUCache(100_000)

    def share(self, jobs: Sequence[Job[Any]]) -> list[list[int]]:
        """For each place, the indices of its jobs, largest first."""
        places = range(len(self._capacities))
        shares: list[list[int]] = [[] for _ in places]
        sizes = {}
        for index, job in enumerate(jobs):
            if job.lane is None:
                sizes[index] = job.size
            else:
                shares[self._lanes[job.lane % len(self._lanes)]].append(index)
        loads = [0.0 for _ in places]
        full = _SLACK * sum(sizes.values()) / len(self._lanes)
        for index in sorted(sizes, key=sizes.__getitem__, reverse=True):
            program = jobs[index].program
            homes = self._homes.setdefault(program.digest, []) if program else []
            roomy = (p for p in homes if not loads[p] or loads[p] + sizes[index] / self._capacities[p] <= full)
            place = next(roomy, None)
            if place is None:
                place = min(places, key=loads.__getitem__)
                if place not in homes:
                    homes.append(place)
            loads[place] += sizes[index] / self._capacities[place]
            shares[place].append(index)
        return shares
