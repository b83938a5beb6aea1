"""A search for programs that are too large for many whole sequences. This runs inside sandboxes, a slice at a time.

A climb only ever adds to its sequence, so it never pays for a prefix twice. It adds moves that lower the instruction
count. A move is one pass, or one pass and the clean-up that it may need before it pays.
"""

from collections import deque
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from passlab.agents.search.island import Allowance, first_state
from passlab.agents.search.knowledge import Knowledge
from passlab.compilers.actions import ActionSequence
from passlab.compilers.graphs import Graph, State
from passlab.system.clock import cpu_seconds

_MOST_GROWTH = 1.6
"""No clean-up is tried after a pass that has multiplied the instructions by more than this."""
_SAMPLE_PRELUDE_RATIO = 0.9
"""A sample flatters inlining, since it has few of each function's calls. So there a prelude must win by this much."""
_WORTH_ANOTHER_ROUND = 0.001
"""After a move that saves this share of the instructions, the earlier moves are tried again."""


@dataclass
class Climb:
    """The state of the search. It travels between the driver and a sandbox."""

    advice: deque[ActionSequence] = field(default_factory=deque)
    """The moves that helped on a sample of the program, or else the opening. They are tried first."""
    waiting: deque[ActionSequence] = field(default_factory=deque)
    """The other moves to try, in order."""
    is_on_sample: bool = False
    """If so, it leaves out the passes that the whole program would probably refuse."""
    planned: bool = False
    """Whether `waiting` has had the toolchain's passes added since the count last fell."""
    moves: list[ActionSequence] = field(default_factory=list)
    """Those that were taken."""
    seconds: float = 0.0
    streak: float = 0.0
    """The time of the moves that have been taken since the last that failed. Undoing a failure replays them."""
    reserve: float = 0.0
    """The time that the next move is expected to take."""
    trace: list[tuple[float, int]] = field(default_factory=list)
    """(CPU seconds, instructions) at the start and after each move."""

    @property
    def sequence(self) -> ActionSequence:
        return tuple(chain.from_iterable(self.moves))

    @property
    def finished(self) -> bool:
        return self.planned and not self.waiting

    def is_out_of_time(self, budget: float) -> bool:
        """A sample always gets through its opening, or a small budget would give a large program nothing."""
        has_opened = (self.planned or self.moves) and not self.advice
        if self.is_on_sample and not has_opened:
            return False
        return self.seconds + self.reserve >= budget


def _opening(climb: Climb, single_passes: ActionSequence, graph: Graph[Any]) -> list[ActionSequence]:
    """A climb's first moves. It takes a prelude or a standard pipeline if a quick look shows that to end lower."""
    table = graph.actions
    clean_up = table.numbers_of(table.clean_up)
    rest = clean_up + single_passes
    moves: list[ActionSequence] = [(action,) for action in clean_up]
    to_beat = graph.best_prefix(rest).instructions * (_SAMPLE_PRELUDE_RATIO if climb.is_on_sample else 1)
    for prelude in filter(None, [table.numbers_of(table.prelude), *graph.openings]):
        reached = graph.best_prefix(prelude + rest).instructions
        if reached < to_beat:
            to_beat = reached
            moves = [prelude + clean_up]
    return moves


def _plan(knowledge: Knowledge, climb: Climb, graph: Graph[Any]) -> None:
    """Adds moves for every pass, with the likeliest gains first, and the opening if no move has been taken."""
    table = graph.actions
    barred = table.numbers_of(table.often_refused) if climb.is_on_sample else ()
    actions = [action for action in knowledge.promising(table) if action not in barred]
    safe = set(table.numbers_of(table.useful)) - set(table.numbers_of(table.risky))
    single_passes = tuple(action for action in actions if action in safe)
    if not climb.moves:
        climb.advice += _opening(climb, single_passes, graph)
    climb.waiting += [(action,) for action in single_passes]
    climb.waiting += [(action, *table.numbers_of(table.clean_up)) for action in actions]
    climb.planned = True


def _try(move: ActionSequence, state: State[Any], graph: Graph[Any]) -> State[Any]:
    """The state after the move's best prefix, which is `state` itself if the move does not help."""
    after = next(graph.trail(move[:1], state), state)
    if after is state or after.instructions > _MOST_GROWTH * state.instructions:
        return state
    best = graph.best_prefix(move[1:], after)
    return best if best.instructions < state.instructions else state


def ascend(knowledge: Knowledge, climb: Climb, budget: Allowance, graph: Graph[Any]) -> Climb:
    """Tries moves until none is left, or until the slice or the budget ends."""
    graph.limit_passes(budget.seconds)
    origin = cpu_seconds() - climb.seconds
    state = graph.best_prefix(climb.sequence, first_state(graph))
    if not climb.trace:  # Of the moves that it was given to start from, only the best prefix counts.
        climb.moves = [state.sequence] if state.sequence else []
        climb.seconds = cpu_seconds() - origin
        climb.trace.append((climb.seconds, state.instructions))
    while not climb.finished and not climb.is_out_of_time(budget.seconds) and climb.seconds < budget.pause_at:
        if not climb.advice and not climb.waiting:
            _plan(knowledge, climb, graph)
            climb.seconds = cpu_seconds() - origin
            continue
        after = _try((climb.advice or climb.waiting).popleft(), state, graph)
        seconds = cpu_seconds() - origin - climb.seconds
        climb.seconds += seconds
        if after is state:
            climb.reserve = max(climb.streak, seconds)
            climb.streak = 0.0
            continue
        climb.streak += seconds
        if after.instructions < (1 - _WORTH_ANOTHER_ROUND) * state.instructions:
            climb.planned = False
        climb.moves.append(after.sequence[len(state.sequence) :])
        climb.trace.append((climb.seconds, after.instructions))
        state = after
    return climb
