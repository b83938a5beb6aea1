"""Makes a build's objects smaller than -Oz does."""

import logging
import os
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from pydantic import PositiveFloat

from passlab import progress
from passlab.agents.descent.campaign import Effort, search
from passlab.agents.search.priors import Priors
from passlab.apps.interrupts import stopping_on_ctrl_c
from passlab.apps.shrink import outputs
from passlab.apps.shrink.database import Unit, read_units
from passlab.apps.shrink.mlflow_run import record
from passlab.apps.shrink.objects import prepare, realise
from passlab.apps.shrink.outputs import Built, Shrunk
from passlab.apps.shrink.user_check import UsersCheck
from passlab.cluster.pools import widest_pool
from passlab.compilers.clang.installation import CURRENT, OLDEST, VERSION, path_of, usable
from passlab.compilers.jobs import Job, Outcome, Pool, T
from passlab.compilers.setups import SetupConfig
from passlab.compilers.toolchains import find_toolchain
from passlab.errors import PasslabError
from passlab.programs.sources import ProgramNames
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.sandbox import Limits
from passlab.settings import Settings
from passlab.system.cores import core_count
from passlab.tracking.store import connect_later

DEFAULT_BUDGET = 5.0
_LIMITS = Limits(deadline=900, memory_mb=16384, toolchains=())
# The last build of a file costs about this many times what preparing it did, and is set aside from the budget.
_LAST_BUILD = 0.8
_FIRST_FILES = 32  # for each sandbox

logger = logging.getLogger(__name__)


class _Options(Settings):
    budget: PositiveFloat


def _run(title: str, pool: Pool, jobs: Sequence[Job[T]]) -> list[Outcome[T]]:
    return [outcome for part in progress.in_parts(title, jobs, _FIRST_FILES * pool.size) for outcome in pool.run(part)]


def _prepare(units: Sequence[Unit], pool: Pool) -> tuple[list[Shrunk], list[Built], list[Effort | None]]:
    results = [
        Shrunk(unit.source, status="skipped" if unit.skipped else "failed", note=unit.skipped or unit.error)
        for unit in units
    ]
    pairs = [(unit, result) for unit, result in zip(units, results, strict=True) if unit.compiler]
    jobs, built, efforts = [Job(partial(prepare, unit)) for unit, _ in pairs], [], []
    for (unit, result), outcome in zip(pairs, _run("Compiling", pool, jobs), strict=True):
        result.note, result.cpu_seconds, result.toolchain = (
            outcome.error,
            outcome.cpu_seconds,
            find_toolchain(unit.compiler.clang).label if unit.compiler else "",
        )
        if baseline := outcome.value:
            result.status, result.target = "same", baseline.target
            result.baseline_bytes = result.bytes = baseline.size
            built.append(Built(unit, result, baseline.object))
            efforts.append(Effort(baseline.program, baseline.size) if baseline.program else None)
    return results, built, efforts


def _realise(searched: Sequence[tuple[Built, Effort]], pool: Pool) -> None:
    for each, effort in searched:
        each.result.cpu_seconds += effort.seconds
    improved = [(each, effort.descent.best) for each, effort in searched if effort.descent.best]
    jobs = [
        Job(partial(realise, each.unit, choices, each.baseline), work=len(each.baseline)) for each, choices in improved
    ]
    for (each, choices), outcome in zip(improved, _run("Building", pool, jobs), strict=True):
        each.result.cpu_seconds += outcome.cpu_seconds
        if outcome.value:
            each.smaller, each.result.bytes = outcome.value
            each.result.status, each.result.choices = "smaller", choices


def shrink(
    inputs: ProgramNames,
    output: str | os.PathLike[str],
    budget: float = DEFAULT_BUDGET,
    *,
    flags: Sequence[str] = (),
    clang: str | None = None,
    check: str | None = None,
    seed: int = 0,
) -> list[Shrunk]:
    """A result for each entry, after `budget` CPU seconds a file on average. Ctrl-C ends the search with what it has.

    The objects and recipe.json go into the folder `output`.
    """
    _Options.parse({"budget": budget})
    units, folder = read_units(inputs, flags, clang), Path(output)
    compilers = {unit.compiler.clang for unit in units if unit.compiler}
    for name in compilers:
        path_of(name)
    for name in {unit.named for unit in units if unit.compiler and not clang and not usable(unit.named)}:
        logger.warning(
            "%s is missing or is not clang %s or newer, so clang %s stands in. A build with the recipe needs CC=%s",
            name,
            OLDEST,
            VERSION,
            path_of(CURRENT),
        )
    with LocalPool(core_count(most=len(units)), _LIMITS) as local:
        results, built, efforts = _prepare(units, local)
        if not built:
            return results
        outputs.name_objects(built, folder)
        tests = UsersCheck(check, built, folder) if check else None
        connect = connect_later()
        searched = [(each, effort) for each, effort in zip(built, efforts, strict=True) if effort]
        seconds = budget * len(built) - (1 + _LAST_BUILD) * sum(each.result.cpu_seconds for each in built)
        # Other machines are only known to have the pinned clang.
        wide = (
            widest_pool(local, SetupConfig(toolchain=CURRENT), seconds, _LIMITS)
            if compilers == {CURRENT}
            else nullcontext(local)
        )
        with wide as pool, stopping_on_ctrl_c(stop := threading.Event()):
            search([effort for _, effort in searched], seconds, Priors.shipped(), seed, pool, stop)
        progress.report("Searching", 100, 100)
        _realise(searched, local)
    try:
        if tests:
            tests.revert_culprits()
    finally:
        outputs.write(built, folder)
    try:
        record(connect(), results, folder, {"budget": budget, "seed": seed, "checked": bool(check)})
    except PasslabError as error:  # which must not cost the user the table
        logger.warning("the savings were not recorded: %s", error)
    return results
