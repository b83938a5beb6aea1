"""An anytime search: a climb if the program is large, then the mined portfolio, and then refinement."""

import random
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue

from pydantic import PositiveFloat

from passlab.agents.agent import Agent, Arrays
from passlab.agents.search.climber import Climber
from passlab.agents.search.island import SECONDS_PER_INSTRUCTION, SLICE_SECONDS, Allowance, Island, refine
from passlab.agents.search.knowledge import Knowledge
from passlab.compilers.jobs import Job
from passlab.compilers.rewards import INSTRUCTION_COUNT
from passlab.compilers.toolchains import Toolchain, find_toolchain
from passlab.measure.replay import Proposal
from passlab.programs.program import Program
from passlab.sandbox.metered_pool import MeteredPool
from passlab.settings import Settings

# An island needs time for about this many passes to be worth its own copy of the opening work.
_ISLAND_PASSES = 400
_ISLAND_SECONDS = 0.25
# A program is large if it has more than this many instructions, and the budget allows fewer than this many passes.
_LARGE_INSTRUCTIONS = 3000
_LARGE_PASSES = 2000


class SearchConfig(Settings):
    budget: PositiveFloat = 3.0
    """CPU seconds for each program, in all processes, loading it included."""


@dataclass
class _ProgramSearch:
    """The islands that search one program, and what they have spent together."""

    program: Program
    islands: list[Island]
    seconds: float
    passes: int = 0
    error: str = ""
    trace: list[tuple[float, int]] = field(default_factory=list)

    def proposal(self) -> Proposal:
        best = min(filter(None, (island.best for island in self.islands)), default=None)
        # Before its first sequence, the best so far is the guide's.
        sequence = best.sequence if best else next(iter(self.islands[0].suggestions), ())
        error = "" if best else self.error
        if not (best or error or sequence):
            error = "it was not reached before the search was stopped"
        return Proposal(sequence, self.seconds, self.passes, error, tuple(self.trace))


class Search(Agent[SearchConfig]):
    """With more sandboxes than programs, a program gets several islands, which share their best sequences."""

    Config = SearchConfig

    def __init__(self, config: SearchConfig, pool: MeteredPool, seed: int) -> None:
        super().__init__(config, pool, seed)
        self._weights: Arrays = {}
        self.stop = threading.Event()
        """Once set, `solve` returns the best that it has."""
        self.guidance: Mapping[str, Proposal] = {}
        """Another agent's answers by program URI, to start from. What they cost comes out of the budget."""
        self._lock = threading.Lock()

    def weights(self) -> Arrays:
        """A miner's weights. Without any, the search uses those that are shipped for the programs' toolchain."""
        return self._weights

    def load_weights(self, weights: Arrays) -> None:
        self._weights = weights

    def _knowledge_for(self, toolchain: Toolchain) -> Knowledge:
        if self._weights:
            knowledge = Knowledge.of(self._weights, toolchain.actions)
            if knowledge.follows.shape[1] == len(toolchain.actions):  # version 0.3 stored LLVM 10's for any toolchain
                return knowledge
        return Knowledge.shipped(toolchain, self.pool.setup.reward)

    def _start(self, knowledge: Knowledge, lanes: SimpleQueue[int], program: Program) -> Proposal:
        """What the islands start from: any guide's answer, which a large program climbs from first.

        Its seconds include loading the program.
        """
        guide = self.guidance.get(program.uri, Proposal(()))
        spent = program.load_seconds + guide.cpu_seconds
        if not self._is_large(program):
            return Proposal(guide.sequence, spent, guide.passes)
        lane = lanes.get()
        try:
            climber = Climber(self.pool, lane, knowledge, self.stop, spent, guide.passes)
            return climber.solve(program, guide, self.config.budget)
        finally:
            lanes.put(lane)

    def _is_large(self, program: Program) -> bool:
        """Whether the budget would allow too few whole sequences. Only the count is cheap enough to climb by."""
        passes = self.config.budget / (SECONDS_PER_INSTRUCTION * max(program.instructions, 1))
        is_counted = self.pool.setup.reward == INSTRUCTION_COUNT and find_toolchain(program.toolchain).actions.clean_up
        return bool(is_counted) and program.instructions > _LARGE_INSTRUCTIONS and passes < _LARGE_PASSES

    def _begin(self, program: Program, start: Proposal, sandboxes: int) -> _ProgramSearch:
        left = self.config.budget - start.cpu_seconds
        least = max(_ISLAND_SECONDS, _ISLAND_PASSES * SECONDS_PER_INSTRUCTION * program.instructions)
        count = max(1, min(sandboxes, int(left / least)))
        islands = [Island(random.Random(f"{self.seed} {program.digest} {n}"), share=(n, count)) for n in range(count)]
        islands[0].suggestions += [start.sequence] if start.sequence else []
        islands[0].finished = self._is_large(program) and bool(start.sequence) and left < least / 2
        return _ProgramSearch(program, islands, start.cpu_seconds, start.passes, trace=list(start.trace))

    def _run_all[T](self, calls: Sequence[Callable[[], T]]) -> list[T]:
        """Makes the calls in a thread for each sandbox."""
        with ThreadPoolExecutor(self.pool.size) as threads:
            futures = [threads.submit(call) for call in calls]
            try:
                wait(futures)
            except KeyboardInterrupt:
                self.stop.set()
                raise
        return [future.result() for future in futures]

    def _run_island(
        self, knowledge: Knowledge, lanes: SimpleQueue[int], search: _ProgramSearch, index: int, seconds: float
    ) -> None:
        lane = lanes.get()
        island = search.islands[index]
        try:
            while not self.stop.is_set() and not island.finished and island.seconds < seconds:
                began = time.thread_time()
                before = island.seconds
                reported = len(island.trace)
                island.visitors = [
                    other.best.sequence for other in search.islands if other is not island and other.best
                ]
                budget = Allowance(seconds, pause_at=before + SLICE_SECONDS)
                [outcome] = self.pool.run([Job(partial(refine, knowledge, island, budget), search.program, lane=lane)])
                if outcome.value is None:
                    search.error = outcome.error
                    return
                search.islands[index] = island = outcome.value
                island.seconds = before + outcome.cpu_seconds + time.thread_time() - began
                with self._lock:
                    search.trace += [(search.seconds + at - before, cost) for at, cost in island.trace[reported:]]
                    search.seconds += island.seconds - before
                    search.passes += outcome.passes
        finally:
            lanes.put(lane)

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        knowledge = self._knowledge_for(find_toolchain(programs[0].toolchain))
        lanes: SimpleQueue[int] = SimpleQueue()
        for lane in range(self.pool.size):
            lanes.put(lane)
        starts = self._run_all([partial(self._start, knowledge, lanes, program) for program in programs])
        sandboxes = self.pool.size // len(programs)
        searches = [self._begin(program, start, sandboxes) for program, start in zip(programs, starts, strict=True)]
        calls = []
        for search in searches:
            # Even a budget that loading has used up allows one sequence.
            seconds = max(self.config.budget - search.seconds, 1e-6) / len(search.islands)
            calls += [
                partial(self._run_island, knowledge, lanes, search, n, seconds) for n in range(len(search.islands))
            ]
        self._run_all(calls)
        return [search.proposal() for search in searches]
