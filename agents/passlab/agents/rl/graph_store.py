"""Lets RLlib train on graphs. Its episodes and replay buffers hold only arrays of one size.

An observation therefore carries a graph's number, and the network asks the store for the graph itself.
"""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from cachetools import LRUCache
from gymnasium import spaces

from passlab.compilers import views
from passlab.compilers.actions import ActionSequence
from passlab.compilers.episodes import Episode
from passlab.compilers.ir_graph import IrGraph
from passlab.compilers.jobs import Job, Pool
from passlab.compilers.observations import GRAPH
from passlab.envs.phase_ordering import PhaseOrderingEnv
from passlab.programs.program import Program

_NUMBERS = 1 << 20
"""A number is used again after this many other states, by when a replay buffer has forgotten the first."""
_CACHE_BYTES = 512 << 20

_stores: WeakValueDictionary[int, GraphStore] = WeakValueDictionary()


def _find_store(identity: int) -> GraphStore:
    return _stores[identity]


def _bytes_of(graph: IrGraph) -> int:
    return min(sum(array.nbytes for array in graph), _CACHE_BYTES)


class GraphStore:
    """Numbers the states that an agent meets. It keeps the latest graphs, and has the pool build others again."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._numbers: dict[tuple[str, ActionSequence], int] = {}
        self._states: dict[int, tuple[Program, ActionSequence]] = {}
        self._graphs: LRUCache[int, IrGraph] = LRUCache(_CACHE_BYTES, _bytes_of)
        self._count = 0
        self._lock = threading.Lock()  # APPO and IMPALA learn in a thread of their own.
        _stores[id(self)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        """RLlib copies and pickles configs and networks within this process, and all must see the same store."""
        return _find_store, (id(self),)

    def add(self, program: Program, sequence: ActionSequence, graph: IrGraph) -> int:
        with self._lock:
            number = self._numbers.get((program.digest, sequence))
            if number is None:
                number = self._count % _NUMBERS
                self._count += 1
                if oldest := self._states.get(number):
                    del self._numbers[oldest[0].digest, oldest[1]]
                self._numbers[program.digest, sequence] = number
                self._states[number] = program, sequence
            self._graphs[number] = graph
        return number

    def get(self, numbers: Sequence[int]) -> list[IrGraph]:
        with self._lock:
            found = {number: self._graphs[number] for number in numbers if number in self._graphs}
            missing = {number: self._states[number] for number in numbers if number not in found}
        if missing:
            jobs = [Job(partial(views.observe, [GRAPH], sequence), program) for program, sequence in missing.values()]
            for (number, state), outcome in zip(missing.items(), self._pool.run(jobs), strict=True):
                [found[number]] = outcome.unwrap()
                self.add(*state, found[number])
        return [found[number] for number in numbers]


class NumberedGraphEnv(PhaseOrderingEnv):
    """Its observation is a vector: the graph's number in the store, then the history and the mask."""

    def __init__(self, store: GraphStore, programs: Sequence[Program], **options: Any) -> None:
        super().__init__(programs, **options)
        self._store = store
        self.observation_space = spaces.Box(0, _NUMBERS, (1 + self.rules.extras_size,), np.float32)

    def _observation(self, episode: Episode) -> Any:
        return episode.extend(np.array([self._store.add(self.program, self.sequence, self._seen)], np.float32))
