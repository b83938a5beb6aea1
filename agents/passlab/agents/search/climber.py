"""Runs a large program's climb through a pool: first on a sample of its functions, and then on the whole."""

import threading
from collections import deque
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import methodcaller

from passlab.agents.search.climb import Climb, ascend
from passlab.agents.search.island import SLICE_SECONDS, Allowance
from passlab.agents.search.knowledge import Knowledge
from passlab.compilers.jobs import Job, Pool
from passlab.measure.replay import Proposal
from passlab.programs.program import Program

_SAMPLE_INSTRUCTIONS = 4000
_SAMPLE_SHARE = 0.2
"""The most of the budget that the sample gets, if the whole is to be climbed too."""
_LEAST_SECONDS = 0.4
"""The sample gets this much even if loading the program has used the budget up."""
# For each instruction: about how long it takes to run a finished climb's moves, and to find them.
_REPLAY_SECONDS = 4e-5
_CLIMB_SECONDS = 3e-4


@dataclass
class Climber:
    """It serves one program, and adds up what that has cost."""

    pool: Pool
    lane: int
    knowledge: Knowledge
    stop: threading.Event
    seconds: float
    passes: int

    def _run(self, climb: Climb, program: Program, seconds: float) -> Climb:
        """A climb whose sandbox fails stays as it was last reported."""
        while not (self.stop.is_set() or climb.finished or climb.is_out_of_time(seconds)):
            before = climb.seconds
            budget = Allowance(seconds, pause_at=before + SLICE_SECONDS)
            [outcome] = self.pool.run([Job(partial(ascend, self.knowledge, climb, budget), program, lane=self.lane)])
            self.seconds += outcome.cpu_seconds
            self.passes += outcome.passes
            if outcome.value is None:
                break
            climb = outcome.value
            climb.seconds = before + outcome.cpu_seconds
        return climb

    def _sample(self, program: Program, instructions: int) -> Program | None:
        if 2 * instructions > program.instructions:
            return None
        [outcome] = self.pool.run([Job(methodcaller("sample", instructions), program, lane=self.lane)])
        self.seconds += outcome.cpu_seconds
        return outcome.value

    def solve(self, program: Program, guide: Proposal, budget: float) -> Proposal:
        """The answer may end with moves that helped on the sample, and that there was no time to try on the whole."""
        left = budget - self.seconds
        can_climb_whole = _REPLAY_SECONDS * program.instructions < left
        size = _SAMPLE_INSTRUCTIONS if can_climb_whole else max(_SAMPLE_INSTRUCTIONS, int(left / _CLIMB_SECONDS))
        sample = None if guide.sequence else self._sample(program, size)
        advice = []
        if sample:
            seconds = _SAMPLE_SHARE * left if can_climb_whole else budget - self.seconds
            advice = self._run(Climb(is_on_sample=True), sample, max(seconds, _LEAST_SECONDS)).moves
        whole = Climb(advice=deque(advice), moves=[guide.sequence])
        began = self.seconds
        if can_climb_whole:
            whole = self._run(whole, program, budget - began)
        untried = tuple(chain.from_iterable(whole.advice))
        trace = tuple((began + seconds, cost) for seconds, cost in whole.trace)
        return Proposal(whole.sequence + untried, self.seconds, self.passes, trace=trace)
