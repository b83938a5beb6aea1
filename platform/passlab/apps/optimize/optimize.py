"""Finds the best passes for programs now, with no training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from passlab import progress
from passlab.agents.search.agent import Search, SearchConfig
from passlab.apps.interrupts import stopping_on_ctrl_c
from passlab.apps.optimize.final_build import build_answer, build_oz
from passlab.cluster.pools import widest_pool
from passlab.compilers.jobs import Job, Pool
from passlab.compilers.loading import load_and_report
from passlab.compilers.setups import SetupConfig
from passlab.experiments.policies import Policy, find_policy
from passlab.measure.replay import Proposal, credit, failure
from passlab.measure.scores import Result
from passlab.programs.invocations import InvocationConfig, with_invocations
from passlab.programs.program import Program
from passlab.programs.sources import ProgramNames, find_sources
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool
from passlab.system.cores import core_count

DEFAULT_BUDGET = 3.0
# The share of the budget that a guide gets, if it is a search and can be told.
_GUIDE_SHARE = 0.3
_FIRST_PROGRAMS = 8  # for each sandbox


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
    bitcode: bytes = field(default=b"", repr=False)
    """The module to use: the passes' if they beat -Oz, and otherwise -Oz's."""

    @property
    def beats_oz(self) -> bool:
        return self.cost < self.oz


def _finish(programs: Sequence[Program], proposals: Sequence[Proposal], pool: Pool) -> list[Answer]:
    pairs = [(program, proposal) for program, proposal in zip(programs, proposals, strict=True) if not proposal.error]
    jobs: list[Job[Any]] = [Job(partial(build_answer, found.sequence), program, work=4) for program, found in pairs]
    outcomes = pool.run(jobs + [Job(build_oz, program) for program, _ in pairs])
    built = {program.uri: outcomes[index :: len(pairs)] for index, (program, _) in enumerate(pairs)}
    answers = []
    for program, proposal in zip(programs, proposals, strict=True):
        if error := proposal.error or next((outcome.error for outcome in built[program.uri] if outcome.error), ""):
            answers.append(Answer(**vars(failure(program, error))))
            continue
        (result, ours, minimal), oz = (outcome.unwrap() for outcome in built[program.uri])
        result = credit(replace(result, oz=oz.cost), program, proposal)
        answers.append(
            Answer(
                **vars(result),
                instructions=ours.instructions,
                minimal=minimal,
                object_bytes=ours.object_bytes,
                oz_object_bytes=oz.object_bytes,
                check_seconds=sum(outcome.cpu_seconds for outcome in built[program.uri]),
                bitcode=(ours if result.cost < result.oz else oz).bitcode,
            )
        )
    return answers


def _optimize(policy: Policy, programs: Sequence[Program], pool: MeteredPool, budget: float, seed: int) -> list[Answer]:
    search, guide = Search(SearchConfig(budget=budget), pool, seed), None
    if policy.spec.name not in ("search", "miner"):
        guide = (policy.with_options({"budget": _GUIDE_SHARE * budget}) if policy.takes_budget else policy).build(
            pool, seed
        )
    elif policy.weights:
        search.load_weights(policy.weights)
    answers = []
    with stopping_on_ctrl_c(search.stop):
        for part in progress.in_parts("Optimising", programs, _FIRST_PROGRAMS * pool.size):
            if guide and not search.stop.is_set():
                search.guidance = {p.uri: proposal for p, proposal in zip(part, guide.solve(part), strict=True)}
            answers += _finish(part, search.solve(part), pool)
    return answers


def optimize(
    programs: ProgramNames,
    budget: float = DEFAULT_BUDGET,
    *,
    agent: str = "search",
    seed: int = 0,
    reward: str = "instructions",
    sandbox: str = "clang",
    no_exceptions: bool = False,
    flags: Sequence[str] = (),
    invocations: Mapping[str, InvocationConfig] | None = None,
) -> list[Answer]:
    """An answer for each program, after `budget` CPU seconds on each. Ctrl-C gives the best so far.

    Raises InputError for a bad file that is named by itself. One in a folder gets an answer that has `failed`.
    """
    SearchConfig.parse({"budget": budget})
    sources = find_sources(programs, flags)
    config = SetupConfig.parse({"reward": reward, "sandbox": sandbox, "no_exceptions": no_exceptions})
    policy, setup = find_policy(agent, config), config.prepare()
    with LocalPool(core_count(most=len(sources) * max(2, int(4 * budget)))) as local:
        loaded, faults = load_and_report(sources, local)
        loaded = with_invocations(loaded, invocations or {})
        with widest_pool(local, config, budget * len(loaded)) as pool:
            answers = _optimize(policy, loaded, MeteredPool(pool, setup), budget, seed)
    return answers + [Answer(**vars(failure(source, fault))) for source, fault in faults.items()]
