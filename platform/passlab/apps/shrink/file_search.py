"""Searches the files that are compiled one by one, and builds what the search finds."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from passlab import progress
from passlab.agents.agent import Agent
from passlab.agents.descent.agent import Descent, DescentConfig
from passlab.agents.descent.pruning import Evidence, Pruned
from passlab.agents.search.agent import Search
from passlab.agents.search.priors import MINER
from passlab.apps.shrink.files import File, Variant
from passlab.apps.shrink.objects import build_each, drop_idle_choices, prepare
from passlab.builds.choices import Choices, combined
from passlab.cluster.pools import widest_pool
from passlab.compilers.jobs import Job, Outcome, Pool
from passlab.compilers.options.builder import InBuild
from passlab.compilers.options.toolchain import option_toolchain
from passlab.compilers.setups import SetupConfig
from passlab.compilers.toolchains import find_toolchain
from passlab.experiments.policies import Policy, find_policy
from passlab.programs.program import Program
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Limits

LIMITS = Limits(deadline=900, memory_mb=16384, toolchains=())
DESCENT = "descent"
PRUNING_SHARE = 0.18
"""The share of a search's time that is then spent on dropping the choices that earn nothing."""

# The last build of a file costs about this share of what its first builds did, and is set aside from the budget.
_LAST_BUILD = 0.5
# A file that was searched before it was edited starts from its old choices, and gets this share of the budget.
_EDITED_SHARE = 0.25
_FIRST_FILES = 32  # for each sandbox
_BYTES_PER_INSTRUCTION = 2
# Files are pruned in waves, each this many times as large as the last, so that the first spare the rest some tests.
_WAVE_GROWTH = 4


class SearchSettings(NamedTuple):
    budget: float
    agent: str
    seed: int
    stop: threading.Event


def run_jobs[T](title: str, pool: Pool, jobs: Sequence[Job[T]]) -> list[Outcome[T]]:
    return [outcome for part in progress.in_parts(title, jobs, _FIRST_FILES * pool.size) for outcome in pool.run(part)]


def seconds_for(changed: Sequence[File], files: Sequence[File], budget: float) -> float:
    """The time for the search. Unless some file is unchanged, the agent or the seed may be what has changed."""
    is_same_search = any(file.is_unchanged for file in files)
    return budget * sum(_EDITED_SHARE if file.was_searched and is_same_search else 1 for file in changed)


def toolchain_of(file: File) -> str:
    """A compiler goes by its portable name if it has one, so that the other machines of a cluster can find theirs."""
    return option_toolchain(file.inspected.driver).portable_name or file.inspected.driver


def policy_for(agent: str, toolchain: str) -> Policy:
    return find_policy(agent, SetupConfig.parse({"toolchain": toolchain}))


def _build_agent(policy: Policy, budget: float, pool: MeteredPool, settings: SearchSettings) -> Agent[Any]:
    """A choice miner's weights guide the descent. Any other agent searches by itself."""
    agent: Agent[Any]
    if policy.spec.name in (DESCENT, MINER):
        agent = Descent(DescentConfig(budget=budget), pool, settings.seed)
        agent.load_weights(policy.weights)
    else:
        agent = (policy.with_options({"budget": budget}) if policy.takes_budget else policy).build(pool, settings.seed)
    if isinstance(agent, Descent | Search):
        agent.stop = settings.stop
    return agent


def prepare_files(files: Sequence[File], pool: Pool, needs_plain: bool) -> dict[File, Program]:
    """Builds the baselines, and returns the programs to search. An unchanged file's is built only if `needs_plain`."""
    files = [file for file in files if not file.left_alone]
    jobs = []
    for file in files:
        has_baseline = file.is_unchanged and bool(file.earlier_choices) and "baseline" in (file.entry or {})
        jobs.append(Job(partial(prepare, file.inspected, needs_plain or not has_baseline, not file.is_unchanged)))
    programs: dict[File, Program] = {}
    for file, outcome in zip(files, run_jobs("Preparing", pool, jobs), strict=True):
        result = file.result
        result.cpu_seconds += outcome.cpu_seconds
        level = file.compile.SIZE_LEVEL
        if not outcome.value:
            result.note = f"it does not compile at {level}: {outcome.error}"
            continue
        file.sized, baseline, fault, text = outcome.value
        if not baseline:
            result.baseline_bytes = file.entry.get("baseline") if file.entry and not file.compile.lto else None
            continue
        plain = Variant((), baseline)
        result.baseline_bytes = plain.size
        result.note = fault and f"at {level}, {fault}"
        if not fault and plain.size < file.own.size:
            file.plain = file.chosen = plain
        if not text:
            continue
        if live := file.live_size(plain):
            programs[file] = Program(
                file.unit.source,
                Path(file.unit.source).as_uri() + f"#{len(programs)}",
                "",
                text,
                live // _BYTES_PER_INSTRUCTION + 1,
                toolchain=toolchain_of(file),
                options=InBuild(file.sized.compile, file.own.built.object, file.placement, file.earlier_choices),
            )
        else:
            result.note = "the linker drops all of it"
    return programs


def _prune(
    found: Mapping[File, Choices],
    programs: Mapping[File, Program],
    evidence: Evidence,
    seconds: float,
    pool: Pool,
    stop: threading.Event,
) -> dict[File, Pruned]:
    """Shares the `seconds` by what each file has cost so far. The cheapest files go first."""
    pruned = {file: Pruned(choices, {}) for file, choices in found.items()}
    waiting = sorted((file for file in found if found[file]), key=lambda file: programs[file].instructions)
    total = len(waiting)
    wave_size = 1
    while waiting and not stop.is_set():
        progress.report("Pruning", total - len(waiting), total)
        share = max(seconds, 0) / sum(file.result.cpu_seconds for file in waiting)
        wave = waiting[:wave_size]
        del waiting[:wave_size]
        jobs = []
        for file in wave:
            task = partial(drop_idle_choices, found[file], file.live_size(file.plain), evidence)
            jobs.append(Job(partial(task, share * file.result.cpu_seconds), programs[file]))
        for file, outcome in zip(wave, pool.run(jobs), strict=True):
            file.result.cpu_seconds += outcome.cpu_seconds
            seconds -= outcome.cpu_seconds
            if outcome.value:
                pruned[file] = outcome.value
                evidence = evidence.after(found[file], outcome.value)
        wave_size *= _WAVE_GROWTH
    for file in waiting:
        file.seconds_searched = 0.0  # The next run is to test its choices.
    progress.report("Pruning", total, total)
    return pruned


def _search(
    programs: Mapping[File, Program], evidence: Evidence, budget: float, local: LocalPool, settings: SearchSettings
) -> dict[File, Pruned]:
    """The programs are all of one toolchain, and `budget` is for each."""
    toolchain = next(iter(programs.values())).toolchain
    config = SetupConfig.parse({"toolchain": toolchain})
    policy = policy_for(settings.agent, toolchain)
    # Other machines have none of the build's files.
    needs_no_file = all(file.compile.needs_only(program.ir) for file, program in programs.items())
    can_travel = option_toolchain(toolchain).portable_name and needs_no_file
    seconds = budget * len(programs)
    with widest_pool(local, config, seconds, LIMITS) if can_travel else nullcontext(local) as wide:
        pool = MeteredPool(wide, config.setup)  # The build's compiler is installed, and the descent needs no other.
        proposals = _build_agent(policy, budget * (1 - PRUNING_SHARE), pool, settings).solve(list(programs.values()))
        found = {}
        for file, proposal in zip(programs, proposals, strict=True):
            file.result.cpu_seconds += proposal.cpu_seconds
            seconds -= proposal.cpu_seconds
            if proposal.error:
                file.result.note = file.result.note or f"it could not be searched: {proposal.error}"
                continue
            file.seconds_searched = 0.0 if settings.stop.is_set() else settings.budget
            found[file] = combined(find_toolchain(toolchain).actions.names_of(proposal.sequence))
        return _prune(found, programs, evidence, seconds, pool, settings.stop)


def _build_best(files: Sequence[File], found: Mapping[File, Pruned], pool: Pool) -> None:
    """Builds what was found and what the existing recipe has, and chooses the smallest."""
    candidates = {}
    jobs = []
    for file in files:
        sets = [found[file].choices] if file in found else []
        sets = list(dict.fromkeys(filter(None, [*sets, file.earlier_choices])))
        if file.sized and sets:
            lacking, _ = file.compile.missing_tool(tuple(choice for choices in sets for choice in choices))
            candidates[file] = [tuple(choice for choice in choices if choice not in lacking) for choices in sets]
            task = partial(build_each, file.sized, candidates[file], file.own.built.object)
            jobs.append(Job(task, work=file.own.size))
    for (file, sets), outcome in zip(candidates.items(), run_jobs("Building", pool, jobs), strict=True):
        file.result.cpu_seconds += outcome.cpu_seconds
        for choices, built in zip(sets, outcome.value or [outcome.error] * len(sets), strict=True):
            if isinstance(built, str):
                file.result.note = file.result.note or f"its choices could not be used: {built}"
                continue
            measured = found[file].earned if file in found and choices == found[file].choices else {}
            variant = Variant(choices, built, {**file.earlier_earned, **measured})
            if variant.size >= file.own.size or file.live_size(variant) >= file.live_size(file.plain):
                continue
            if choices == file.earlier_choices:
                file.earlier = variant
            if file.live_size(variant) < file.live_size(file.chosen):
                file.chosen = variant


def search_files(
    files: Sequence[File], programs: Mapping[File, Program], pool: LocalPool, settings: SearchSettings
) -> None:
    """Spends the budget of every changed file on those that have a program, and chooses each file's variant."""
    separate = [file for file in files if not file.left_alone and not file.compile.lto]
    changed = [file for file in separate if not file.is_unchanged and (file in programs or not file.placement.dropped)]
    seconds = seconds_for(changed, separate, settings.budget)
    seconds -= (1 + _LAST_BUILD) * sum(file.result.cpu_seconds for file in changed)
    by_toolchain: dict[str, dict[File, Program]] = defaultdict(dict)
    for file, program in programs.items():
        by_toolchain[program.toolchain][file] = program
    evidence = Evidence(frozenset(choice for file in separate for choice in file.earlier_earned))
    found: dict[File, Pruned] = {}
    for group in by_toolchain.values():
        found |= _search(group, evidence, max(seconds / len(programs), 1e-3), pool, settings)
    _build_best(separate, found, pool)
