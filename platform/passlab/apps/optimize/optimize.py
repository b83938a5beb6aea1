"""Finds the best passes for programs now, with no training."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from passlab import progress
from passlab.agents.search.agent import Search, SearchConfig
from passlab.apps.interrupts import stopping_on_ctrl_c
from passlab.apps.optimize.final_build import Exported, answer_files, build_answer, build_oz, check_oz
from passlab.cluster.pools import widest_pool
from passlab.compilers.jobs import Job, Outcome
from passlab.compilers.loading import load_and_report
from passlab.compilers.setups import SetupConfig
from passlab.compilers.toolchains import find_toolchain
from passlab.experiments.policies import Policy, find_policy
from passlab.measure.replay import Proposal, credit, failure
from passlab.measure.scores import Result
from passlab.programs.invocations import InvocationConfig, with_invocations
from passlab.programs.program import DEFAULT_TOOLCHAIN, Program
from passlab.programs.sources import ProgramNames, find_sources
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Limits

DEFAULT_BUDGET = 3.0
# The share of the budget that a guide gets, if it is a search and can be told.
_GUIDE_SHARE = 0.3
_FIRST_PROGRAMS = 8  # for each sandbox
_HUGE_INSTRUCTIONS = 30_000

EarlyOz = Future[list[Outcome[Any]]]
"""The outcome of a job for -Oz's module that was started before the search."""


@dataclass(frozen=True, kw_only=True)
class Answer(Result):
    instructions: int = 0
    """What the passes reach, whatever the reward."""
    minimal: bool = False
    """Whether it was shown that no pass can be dropped. A very large module may leave no time for that."""
    object_bytes: int | None = None
    oz_object_bytes: int | None = None
    check_seconds: float = 0.0
    """CPU time outside the budget: minimising, replaying and running the answer, -Oz, and the object sizes."""
    uses_oz: bool = False
    """Whether the module to use is -Oz's, because the passes do not beat it and it has passed the check itself."""
    baseline: str = "-Oz"
    """The name of the standard pipeline whose cost is `oz`."""
    pipeline: str | None = None
    """The passes as a text for `opt -passes=`, on a toolchain where that reproduces them."""
    bitcode: bytes = field(default=b"", repr=False)
    """The module to use."""
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    """The same in each form that the toolchain writes, by suffix."""

    @property
    def beats_oz(self) -> bool:
        return self.cost < self.oz


def _fall_back_on_oz(answer: Answer, oz: Exported, program: Program, pool: MeteredPool) -> Answer:
    [outcome] = pool.run([Job(partial(check_oz, oz.artifact), program)])
    if outcome.value is None:
        note = f"nothing beat {answer.baseline}, but its module was not used, since {outcome.error}"
        return replace(answer, note="; ".join(filter(None, [answer.note, note])))
    return replace(answer, uses_oz=True, bitcode=oz.artifact, checked=outcome.value.checked)


def _oz_job(program: Program, lane: int | None = None) -> Job[Any]:
    return Job(partial(build_oz, program.export_options), program, lane=lane)


def _answer(program: Program, proposal: Proposal, early_oz: EarlyOz | None, pool: MeteredPool) -> Answer:
    """Minimises, replays and checks a proposal, while another sandbox builds -Oz's module."""
    if proposal.error:
        return Answer(**vars(failure(program, proposal.error)))
    task = partial(build_answer, proposal.sequence, program.export_options)
    if early_oz:
        outcomes = pool.run([Job[Any](task, program, lane=0)]) + early_oz.result()
    else:
        outcomes = pool.run([Job[Any](task, program), _oz_job(program)])
    for outcome in outcomes:
        if outcome.error:
            return Answer(**vars(failure(program, outcome.error)))
    (result, ours, minimal), (oz, other_baselines) = (outcome.unwrap() for outcome in outcomes)
    toolchain = find_toolchain(program.toolchain)
    answer = Answer(
        **vars(credit(replace(result, oz=oz.cost, other_baselines=other_baselines), program, proposal)),
        instructions=ours.instructions,
        minimal=minimal,
        object_bytes=ours.object_bytes,
        oz_object_bytes=oz.object_bytes,
        check_seconds=sum(outcome.cpu_seconds for outcome in outcomes),
        pipeline=toolchain.pipeline(result.passes),
        bitcode=ours.artifact,
        baseline=toolchain.baseline_name(pool.setup.reward),
    )
    # On a tie, an answer with a pipeline is the better one, since the user can reproduce it.
    if answer.cost > answer.oz or (answer.cost == answer.oz and answer.pipeline is None):
        answer = _fall_back_on_oz(answer, oz, program, pool)
    [files] = pool.run([Job(partial(answer_files, answer.bitcode), program)])
    if files.value is None:
        return Answer(**vars(failure(program, files.error)))
    return replace(answer, files=files.value)


def _solve(search: Search, programs: Sequence[Program], pool: MeteredPool) -> list[Answer]:
    threads = ThreadPoolExecutor(pool.size)
    try:
        early_oz = None
        # The search for one huge program takes the first sandbox alone, so the last can build -Oz's module meanwhile.
        if len(programs) == 1 and programs[0].instructions > _HUGE_INSTRUCTIONS and pool.size > 1:
            early_oz = threads.submit(pool.run, [_oz_job(programs[0], lane=pool.size - 1)])
        proposals = search.solve(programs)
        return list(threads.map(partial(_answer, early_oz=early_oz, pool=pool), programs, proposals))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)  # so that a second Ctrl-C is not kept waiting


def _optimize(policy: Policy, programs: Sequence[Program], pool: MeteredPool, budget: float, seed: int) -> list[Answer]:
    search = Search(SearchConfig(budget=budget), pool, seed)
    guide = None
    if policy.spec.name not in ("search", find_toolchain(policy.spec.toolchain).miner):
        if policy.takes_budget:
            policy = policy.with_options({"budget": _GUIDE_SHARE * budget})
        guide = policy.build(pool, seed)
    elif policy.weights:
        search.load_weights(policy.weights)
    answers = []
    with stopping_on_ctrl_c(search.stop):
        for part in progress.in_parts("Optimising", programs, _FIRST_PROGRAMS * pool.size):
            if guide and not search.stop.is_set():
                search.guidance = {p.uri: proposal for p, proposal in zip(part, guide.solve(part), strict=True)}
            answers += _solve(search, part, pool)
    return answers


def optimize(
    programs: ProgramNames,
    budget: float = DEFAULT_BUDGET,
    *,
    agent: str = "search",
    seed: int = 0,
    toolchain: str = DEFAULT_TOOLCHAIN,
    reward: str | None = None,
    sandbox: str = "clang",
    no_exceptions: bool = False,
    flags: Sequence[str] = (),
    invocations: Mapping[str, InvocationConfig] | None = None,
) -> list[Answer]:
    """An answer for each program, after `budget` CPU seconds on each. Ctrl-C gives the best so far.

    Raises InputError for a bad file that is named by itself. One in a folder gets an answer that has `failed`.
    """
    SearchConfig.parse({"budget": budget})
    config = SetupConfig.parse(
        {"toolchain": toolchain, "reward": reward, "sandbox": sandbox, "no_exceptions": no_exceptions}
    )
    sources = find_sources(programs, flags, toolchain)
    policy = find_policy(agent, config)
    setup = config.prepare()
    # Even one program keeps two sandboxes busy, and the second takes most of a second to start.
    with LocalPool(limits=Limits(toolchains=(toolchain,)), expected_jobs=max(len(sources), 2)) as local:
        loaded, faults = load_and_report(sources, local)
        loaded = with_invocations(loaded, invocations or {})
        with widest_pool(local, config, budget * len(loaded)) as pool:
            answers = _optimize(policy, loaded, MeteredPool(pool, setup), budget, seed)
    return answers + [Answer(**vars(failure(source, fault))) for source, fault in faults.items()]
