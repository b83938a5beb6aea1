"""Replays the rows of a leaderboard CSV."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from passlab import progress
from passlab.compilers.jobs import Job
from passlab.compilers.loading import load_sources
from passlab.compilers.setups import SetupConfig
from passlab.errors import InputError
from passlab.experiments.scoring.leaderboard import Row
from passlab.measure.replay import replay, with_oz
from passlab.measure.scores import Checked, Result
from passlab.programs.dataset import Source
from passlab.programs.invocations import InvocationConfig, with_invocations
from passlab.programs.sources import find_each
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool

# CompilerGym's own tolerance, which also covers rewards that were added up step by step in single precision.
_TOLERANCE = 1e-4
_LOOSEST = 5e-3
_FIRST_ROWS = 32  # for each sandbox


class Verdict(NamedTuple):
    line: int
    benchmark: str
    checked: Checked
    reason: str
    """Why it failed, or why it was not run."""
    result: Result | None = None


def _reward_fault(claim: str, result: Result) -> str:
    if not claim:
        return ""
    # A spreadsheet may have rounded it.
    rounding = 0.5 * 10.0 ** int(Decimal(claim).as_tuple().exponent)
    if abs(float(claim) - result.reward) <= max(_TOLERANCE, min(rounding, _LOOSEST)):
        return ""
    return f"it claims a reward of {claim}, and the replay gives {result.reward:.6f}"


def validate(
    rows: Sequence[Row],
    local: LocalPool,
    config: SetupConfig,
    flags: Sequence[str],
    invocations: Mapping[str, InvocationConfig],
) -> list[Verdict]:
    """A row whose program is missing or broken fails, and the others go on."""
    sources: dict[str, Source] = {}
    faults: dict[str, str] = {}
    find = find_each(flags, config.toolchain)
    for benchmark in dict.fromkeys(row.benchmark for row in rows):
        try:
            source, *others = find(benchmark)
            if others:
                raise InputError("it names several programs")
            sources[benchmark] = source
        except InputError as error:
            faults[benchmark] = str(error)
    loaded, broken = load_sources(list(sources.values()), local)
    # A row is another's work, so it is replayed as CompilerGym would, and fails only for a fault that is shown.
    pool = MeteredPool(local, config.prepare()._replace(exact=True))
    programs = {program.uri: program for program in with_invocations(loaded, invocations)}
    faults |= {benchmark: broken[source] for benchmark, source in sources.items() if source in broken}

    sound = [row for row in rows if row.benchmark not in faults]
    jobs = [Job(partial(replay, row.sequence, True), programs[sources[row.benchmark].uri]) for row in sound]
    parts = progress.in_parts("Replaying", jobs, _FIRST_ROWS * pool.size)
    outcomes = dict(zip(sound, (outcome for part in parts for outcome in with_oz(pool, part)), strict=True))
    verdicts = []
    for row in rows:
        result = outcomes[row].value if row in outcomes else None
        if result is None:
            verdicts.append(
                Verdict(row.line, row.benchmark, "failed", faults.get(row.benchmark) or outcomes[row].error)
            )
        elif fault := _reward_fault(row.reward, result):
            verdicts.append(Verdict(row.line, row.benchmark, "failed", fault, result))
        else:
            verdicts.append(Verdict(row.line, row.benchmark, result.checked, result.note, result))
    return verdicts
