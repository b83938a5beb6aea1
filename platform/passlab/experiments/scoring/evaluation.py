"""Scores an agent on programs, beside random and greedy search, and records it in MLflow."""

import hashlib
import json
import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from statistics import fmean

from passlab import paths, progress
from passlab.cluster.pools import widest_pool
from passlab.compilers.jobs import Setup
from passlab.compilers.loading import load_and_report
from passlab.compilers.setups import SetupConfig
from passlab.compilers.toolchains import Toolchain, find_toolchain
from passlab.errors import InputError
from passlab.experiments.policies import Policy, find_policy
from passlab.experiments.scoring import leaderboard
from passlab.experiments.scoring.journal import Journal
from passlab.experiments.scoring.statistics import ALL, SCORES, Seeds, summarise_suites
from passlab.files import write_whole
from passlab.measure.replay import Proposal, confirm, failure
from passlab.measure.scores import Result
from passlab.programs.invocations import InvocationConfig, with_invocations
from passlab.programs.program import Program, corpus_hash
from passlab.programs.sources import ProgramNames, find_sources
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Limits
from passlab.tracking.runs import Run, safe_name, toolchain_tags
from passlab.tracking.store import connect

CSV = "results.csv"
_FIRST_PROGRAMS = 6  # for each sandbox, before the first entry in the journal
_BASELINE_SECONDS = 1.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    run_id: str
    folder: Path
    results: dict[str, Seeds]
    """By agent, the evaluated one first."""


def _rivals(policy: Policy, setup: SetupConfig) -> dict[str, Policy]:
    """Random and greedy search, at the policy's own budget if it has one."""
    budget = getattr(policy.spec.config, "budget", None) or _BASELINE_SECONDS
    names = [name for name in ("random", "greedy") if name != policy.spec.name]
    return {name: find_policy(name, setup).with_options({"budget": budget}) for name in names}


def _identity(policies: Mapping[str, Policy], programs: Sequence[Program], *others: object) -> str:
    """A digest of all that decides an evaluation's results, which names its journal."""
    described = [{name: policy.spec.dump() for name, policy in policies.items()}, others]
    digest = hashlib.sha256(json.dumps([described, [(p.uri, p.digest) for p in programs]]).encode())
    for policy in policies.values():
        for name in sorted(policy.weights):
            digest.update(policy.weights[name].tobytes())
    return digest.hexdigest()[:16]


def _stored_form(setup: Setup) -> list[object]:
    """The setup as the names of stored journals have it."""
    return [setup.sandbox, setup.reward, setup.max_growth, setup.no_exceptions, True, ""]


def _check_again(label: str, seed: int, programs: Sequence[Program], pool: MeteredPool, journal: Journal) -> None:
    outdated = [program for program in programs if (label, seed, program.uri) in journal.outdated]
    proposals = []
    for program in outdated:
        old = journal.results[label, seed, program.uri]
        sequence = find_toolchain(program.toolchain).actions.numbers_of(old.passes)
        error = old.note if old.checked == "failed" else ""
        proposals.append(Proposal(sequence, old.cpu_seconds, old.passes_run, error, old.trace))
    journal.add(label, seed, confirm(pool, outdated, proposals, run=True))


def _solve(
    label: str, policy: Policy, seed: int, programs: Sequence[Program], pool: MeteredPool, journal: Journal, total: int
) -> None:
    _check_again(label, seed, programs, pool, journal)
    left = [program for program in programs if (label, seed, program.uri) not in journal.results]
    agent = policy.build(pool, seed)
    for part in progress.in_parts("Evaluating", left, _FIRST_PROGRAMS * pool.size, len(journal.results), total):
        journal.add(label, seed, confirm(pool, part, agent.solve(part), run=True))


def _record(run: Run, folder: Path, results: Mapping[str, Seeds], toolchain: Toolchain) -> None:
    from passlab.experiments.scoring.plots import plot_budgets

    label, seeds = next(iter(results.items()))
    metrics: dict[str, float] = {}
    for name, each in results.items():
        for summary in summarise_suites(each)[-1 if name != label else 0 :]:
            suite = "" if summary["suite"] == ALL else f"suite/{safe_name(summary['suite'])}/"
            prefix = f"{name}/" if name != label else suite or "test/"
            metrics |= {prefix + key: summary[key] for key in (*SCORES, "failed", "cpu_seconds", "passes_run")}
    with tempfile.TemporaryDirectory() as name:
        made = Path(name)
        leaderboard.write(made / CSV, [result for each in seeds for result in each], toolchain)
        (made / "scores.json").write_text(json.dumps({k: summarise_suites(v) for k, v in results.items()}, indent=1))
        plot_budgets(made / "score_against_budget.png", results)
        folder.mkdir(parents=True, exist_ok=True)
        for path in made.iterdir():
            write_whole(folder / path.name, path.read_bytes())
        run.log([(0, metrics)])
        run.attach(made)


def _policy_at(agent: str, budget: float | None, setup_config: SetupConfig) -> Policy:
    policy = find_policy(agent, setup_config)
    if budget is None:
        return policy
    if not policy.takes_budget:
        raise InputError(f"{policy.spec.name} makes one rollout and takes no budget: leave the budget out")
    return policy.with_options({"budget": budget})


def evaluate(
    agent: str,
    names: ProgramNames,
    setup_config: SetupConfig,
    *,
    budget: float | None = None,
    seed_count: int = 1,
    baselines: bool = True,
    flags: Sequence[str] = (),
    invocations: Mapping[str, InvocationConfig] | None = None,
    folder: Path | None = None,
) -> Evaluation:
    """Scores the agent once for each seed. The same call after an interruption goes on from where that came."""
    if not isinstance(seed_count, Integral) or seed_count < 1:
        raise InputError(f"seeds: give how many seeds to run, 1 or more, not {seed_count}")
    seeds = range(seed_count)
    sources = find_sources(names, flags, setup_config.toolchain)
    policy = _policy_at(agent, budget, setup_config)
    setup = setup_config.prepare()
    toolchain = setup_config.find_toolchain()
    policies = {policy.spec.name: policy} | (_rivals(policy, setup_config) if baselines else {})
    plan = [(label, seed) for label in policies for seed in (seeds[:1] if label == "greedy" else seeds)]
    with LocalPool(limits=Limits(toolchains=(toolchain.name,)), expected_jobs=len(sources)) as local:
        programs, faults = load_and_report(sources, local)
        programs = with_invocations(programs, invocations or {})
        home = paths.home() / "evaluations"
        home.mkdir(exist_ok=True)
        path = home / f"{_identity(policies, programs, plan, _stored_form(setup))}.journal"
        with paths.exclusively(str(path), "the same evaluation"):
            journal = Journal(path, toolchain.actions)
            if journal.results:
                logger.warning("going on from %d results of an interrupted evaluation", len(journal.results))
            run = Run.open(connect(), journal.key, f"evaluate {policy.spec.name}")
            config = {
                "agent": policy.spec.dump(),
                "seeds": list(seeds),
                "sandbox": setup.sandbox,
                "reward": setup.reward,
                "no_exceptions": setup.no_exceptions,
            }
            run.describe(
                config | {"suites": sorted({s.suite for s in sources})},
                {"corpus.test": corpus_hash(programs)} | toolchain_tags(toolchain),
            )
            with run.ending():
                each_seconds = fmean(getattr(p.spec.config, "budget", None) or 0.1 for p in policies.values())
                with widest_pool(local, setup_config, each_seconds * len(plan) * len(programs)) as pool:
                    for label, seed in plan:
                        alone = MeteredPool(pool, setup)
                        _solve(label, policies[label], seed, programs, alone, journal, len(plan) * len(programs))
                results: dict[str, list[list[Result]]] = {label: [] for label in policies}
                for label, seed in plan:
                    found = [journal.results[label, seed, program.uri] for program in programs]
                    results[label].append(found + [failure(source, fault) for source, fault in faults.items()])
                folder = folder or home / run.id
                _record(run, folder, results, toolchain)
            journal.discard()
    return Evaluation(run.id, folder, dict(results))
