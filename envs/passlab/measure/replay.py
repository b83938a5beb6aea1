"""Turns a sequence into a result, by replaying it from scratch and checking what comes out."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

from passlab.compilers.features import INSTRUCTIONS
from passlab.compilers.jobs import Job, Outcome, Pool
from passlab.compilers.modules import InvalidModuleError, Module, PassError
from passlab.compilers.pass_graph import StateGraph
from passlab.compilers.passes import ACTIONS, LOWER_INVOKE, UNSAFE
from passlab.measure.behaviour import check_behaviour
from passlab.measure.scores import Result, Trace
from passlab.programs.dataset import Source
from passlab.programs.program import Program

_MENDS = 5


class Proposal(NamedTuple):
    """An agent's answer for one program, before it is replayed, and what finding it cost."""

    sequence: tuple[int, ...]
    cpu_seconds: float = 0.0
    passes: int = 0
    error: str = ""
    trace: Trace = ()

    @classmethod
    def of(cls, outcome: Outcome[Sequence[int]]) -> "Proposal":
        sequence = () if outcome.value is None else tuple(map(int, outcome.value))
        return cls(sequence, outcome.cpu_seconds, outcome.passes, outcome.error)


def _checked(sequence: Sequence[int], run: bool, graph: StateGraph) -> tuple[Result, Module]:
    program, module = graph.program, graph.replay(sequence)
    try:
        module.verify()
    except InvalidModuleError as error:
        raise PassError(f"the IR is invalid: {str(error).splitlines()[0]}") from None
    cost = int(module.features()[INSTRUCTIONS]) if graph.by_count else graph.measure(module.bitcode())
    graph.beat()
    not_run = check_behaviour(program, module.bitcode) if run else None
    result = Result(
        *("", "", "", tuple(sequence), int(cost)),
        unoptimized=graph.unoptimized(),
        oz=0,
        checked="ran" if not_run == "" else "verified",
        note=f"not run: {not_run}" if not_run else "",
        noise=getattr(cost, "noise", 0.0),
    )
    return result, module


def mend(sequence: Sequence[int], run: bool, graph: StateGraph) -> tuple[Result, Module]:
    """Drops each pass that breaks the program, and says so in the note."""

    def breaks(length: int) -> bool:
        try:
            _checked(kept[:length], run, graph)
        except PassError:
            return True
        return False

    # No test run can be counted on to throw an exception or to race, so these go without one.
    unsafe = UNSAFE - {LOWER_INVOKE} if graph.setup.no_exceptions else UNSAFE
    kept = [action for action in sequence if action not in unsafe]
    notes = [f"dropped {ACTIONS[action]}, which changes behaviour" for action in unsafe.intersection(sequence)]
    while True:
        try:
            result, module = _checked(kept, run, graph)
        except PassError as error:
            if not kept:
                raise
            culprit = bisect_left(range(1, len(kept)), True, key=breaks)
            notes.append(f"dropped {ACTIONS[kept[culprit]]}, after which {error}")
            del kept[culprit : culprit + 1 if len(notes) < _MENDS else None]
        else:
            return replace(result, note="; ".join(filter(None, [*notes, result.note]))), module


def replay(sequence: Sequence[int], run: bool, graph: StateGraph) -> Result:
    """Raises PassError if a pass fails, the IR is invalid or, with `run`, the program behaves differently."""
    return _checked(sequence, run, graph)[0]


def replay_safely(sequence: Sequence[int], run: bool, graph: StateGraph) -> Result:
    """Like `replay`, but without the passes that break the program."""
    return mend(sequence, run, graph)[0]


def with_oz(pool: Pool, replays: Sequence[Job[Result]]) -> list[Outcome[Result]]:
    """Runs replays, whose results lack -Oz's cost, and adds it. For a large program, another sandbox finds that."""
    outcomes: list[Outcome[Any]] = pool.run(
        [*replays, *(Job[Any](methodcaller("baseline"), job.program) for job in replays)]
    )
    return [
        Outcome(None, error) if (error := ours.error or oz.error) else Outcome(replace(ours.unwrap(), oz=oz.unwrap()))
        for ours, oz in zip(outcomes, outcomes[len(replays) :], strict=False)
    ]


def credit(result: Result, program: Program, proposal: Proposal) -> Result:
    """Adds what a sandbox does not know. To it, programs with the same content are one program."""
    named = replace(result, program=program.name, uri=program.uri, suite=program.suite, toolchain=program.toolchain)
    return replace(named, cpu_seconds=proposal.cpu_seconds, passes_run=proposal.passes, trace=proposal.trace)


def failure(program: Program | Source, cause: str) -> Result:
    return Result(program.name, program.uri, program.suite, (), 0, 0, 0, "failed", cause)


def confirm(pool: Pool, programs: Sequence[Program], proposals: Sequence[Proposal], run: bool) -> list[Result]:
    """One result for each program. With `run`, the programs that can run are run."""
    pairs = list(zip(programs, proposals, strict=True))
    outcomes = with_oz(pool, [Job(partial(replay_safely, found.sequence, run), program) for program, found in pairs])
    results = []
    for (program, proposal), outcome in zip(pairs, outcomes, strict=True):
        result = outcome.value or failure(program, outcome.error)
        if proposal.error:
            result = replace(result, checked="failed", note=proposal.error)
        results.append(credit(result, program, proposal))
    return results
