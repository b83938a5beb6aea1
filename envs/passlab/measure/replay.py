"""Turns a sequence into a result, by replaying it from scratch and checking what comes out."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from passlab.compilers.actions import ActionSequence
from passlab.compilers.graphs import Build, Graph
from passlab.compilers.jobs import Job, Outcome, Pool
from passlab.compilers.modules import PassError
from passlab.compilers.toolchains import find_toolchain
from passlab.errors import InputError
from passlab.measure.behaviour import Check, check_behaviour
from passlab.measure.scores import Result, Trace
from passlab.programs.dataset import Source
from passlab.programs.program import Program

_MOST_DROPS = 5
"""After this many passes have been dropped one by one, the rest of a broken sequence goes too."""

Export = Callable[[bytes], bytes]
"""Turns an artifact into the form that will be written, which is then the form that is run."""


class Proposal(NamedTuple):
    """An agent's answer for one program, before it is replayed, and what finding it cost."""

    sequence: ActionSequence
    cpu_seconds: float = 0.0
    passes: int = 0
    error: str = ""
    trace: Trace = ()

    @classmethod
    def of(cls, outcome: Outcome[Sequence[int]]) -> Proposal:
        sequence = () if outcome.value is None else tuple(map(int, outcome.value))
        return cls(sequence, outcome.cpu_seconds, outcome.passes, outcome.error)


def _replay(sequence: Sequence[int], run: bool, graph: Graph[Any], export: Export = bytes) -> tuple[Result, Build]:
    build = graph.rebuild(sequence)
    graph.beat()
    check = Check("verified")
    if run:
        check = check_behaviour(graph.program, lambda: export(build.artifact()), lambda: graph.artifact(graph.start))
    result = Result(
        passes=graph.actions.names_of(sequence),
        cost=int(build.cost),
        unoptimized=graph.unoptimized(),
        noise=getattr(build.cost, "noise", 0.0),
        **check._asdict(),
    )
    return result, build


def mend(sequence: Sequence[int], run: bool, graph: Graph[Any], export: Export = bytes) -> tuple[Result, Build]:
    """Drops each pass that breaks the program, and says so in the note."""

    def breaks(length: int) -> bool:
        try:
            _replay(kept[:length], run, graph, export)
        except PassError:
            return True
        return False

    # No test run can be counted on to throw an exception or to race, so these passes go without one.
    forbidden = graph.actions.forbidden(graph.setup.no_exceptions)
    kept = [action for action in sequence if action not in forbidden]
    notes = [f"dropped {name}, which changes behaviour" for name in graph.actions.names_of(forbidden & {*sequence})]
    while True:
        try:
            result, build = _replay(kept, run, graph, export)
        except PassError as error:
            if not kept:
                raise
            culprit = bisect_left(range(1, len(kept)), True, key=breaks)
            notes.append(f"dropped {graph.actions.name(kept[culprit])}, since {error}")
            del kept[culprit : culprit + 1 if len(notes) < _MOST_DROPS else None]
        else:
            return replace(result, note="; ".join(filter(None, [*notes, result.note]))), build


def replay(sequence: Sequence[int], run: bool, graph: Graph[Any]) -> Result:
    """Raises PassError if a pass fails or miscompiles, the IR is invalid or, with `run`, the behaviour differs."""
    return _replay(sequence, run, graph)[0]


def replay_safely(sequence: Sequence[int], run: bool, graph: Graph[Any]) -> Result:
    """Like `replay`, but without the passes that break the program."""
    return mend(sequence, run, graph)[0]


def baselines_of(graph: Graph[Any]) -> dict[str, Any]:
    """The fields of a `Result` that a replay leaves out."""
    return {"oz": graph.baseline(), "other_baselines": graph.other_baselines()}


def with_oz(pool: Pool, replays: Sequence[Job[Result]]) -> list[Outcome[Result]]:
    """Runs replays, whose results lack -Oz's cost, and adds it. For a large program, another sandbox finds that."""
    baselines = {job.program.digest: Job[Any](baselines_of, job.program) for job in replays if job.program}
    outcomes: list[Outcome[Any]] = pool.run([*replays, *baselines.values()])
    oz_outcomes = dict(zip(baselines, outcomes[len(replays) :], strict=True))
    results: list[Outcome[Result]] = []
    for job, ours in zip(replays, outcomes, strict=False):
        oz = oz_outcomes[job.program.digest if job.program else ""]
        error = ours.error or oz.error
        results.append(Outcome(None, error) if error else Outcome(replace(ours.unwrap(), **oz.unwrap())))
    return results


def credit(result: Result, program: Program, proposal: Proposal) -> Result:
    """Adds what a sandbox does not know. To a sandbox, programs with the same content are one program."""
    return replace(
        result,
        program=program.name,
        uri=program.uri,
        suite=program.suite,
        toolchain=find_toolchain(program.toolchain).label,
        cpu_seconds=proposal.cpu_seconds,
        passes_run=proposal.passes,
        trace=proposal.trace,
    )


def failure(program: Program | Source, cause: str) -> Result:
    label = find_toolchain(program.toolchain).label
    return Result(program.name, program.uri, program.suite, checked="failed", note=cause, toolchain=label)


def confirm(pool: Pool, programs: Sequence[Program], proposals: Sequence[Proposal], run: bool) -> list[Result]:
    """One result for each program. With `run`, the programs that can run are run."""
    if not all(isinstance(proposal, Proposal) for proposal in proposals):
        raise InputError("an agent's `solve` must return a Proposal for each program: make them with `self.propose`")
    pairs = list(zip(programs, proposals, strict=True))
    outcomes = with_oz(pool, [Job(partial(replay_safely, found.sequence, run), program) for program, found in pairs])
    results = []
    for (program, proposal), outcome in zip(pairs, outcomes, strict=True):
        result = outcome.value or failure(program, outcome.error)
        if proposal.error:
            result = replace(result, checked="failed", note=proposal.error)
        results.append(credit(result, program, proposal))
    return results
