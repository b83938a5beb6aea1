import math
import random
from dataclasses import replace
from functools import partial
from operator import methodcaller

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tasks
from passlab.agents import storage
from passlab.agents.registry import AgentSpec
from passlab.agents.search.climb import Climb, ascend
from passlab.agents.search.island import Allowance, Island, refine
from passlab.agents.search.knowledge import Knowledge, cover, describe
from passlab.agents.search.minimiser import minimise
from passlab.compilers import views
from passlab.compilers.jobs import Job
from passlab.compilers.loading import load_programs
from passlab.compilers.passes import ACTIONS, REDUCING_PASSES, actions_of
from passlab.compilers.toolchains import find_toolchain
from passlab.errors import InputError
from passlab.experiments.configs.files import read_config
from passlab.measure.replay import Proposal, confirm
from passlab.measure.scores import score
from passlab.sandbox.metered_pool import MeteredPool

TINY_MINER = {"name": "miner", "portfolio": 4, "searches": 2, "candidates": 25, "children": 6, "finalists": 3}


def build(pool, **options):
    return AgentSpec.parse(options).build(MeteredPool(pool), 0)


def test_cover_prefers_a_complement_to_a_near_copy():
    savings = np.array([[0.5, 0.5, 0], [0.5, 0.49, 0], [0, 0, 0.3], [0, 0, 0.3]], np.float32)
    assert cover(savings, np.ones(3), np.array([10, 10, 30, 10]), 2) == [0, 3]


def test_the_portfolio_is_ranked_for_the_program(pool, small):
    a, b = (outcome.value for outcome in pool.run([Job(views.first_features, program) for program in small[:2]]))
    panel = np.repeat([describe(a), describe(b)], 30, axis=0)
    savings = np.repeat(np.eye(2, dtype=np.float32), 30, axis=1)
    knowledge = Knowledge(((1,), (2,)), Knowledge.none(ACTIONS).follows, panel, savings)
    assert (knowledge.ranked(a, ACTIONS), knowledge.ranked(b, ACTIONS)) == ([(1,), (2,)], [(2,), (1,)])


def test_the_shipped_knowledge_comes_from_the_committed_config_and_is_safe():
    arrays, facts = storage.load(storage.shipped("miner"))
    assert facts["agent"] == read_config("mining").examples[0].agent.dump()
    knowledge = Knowledge.of(arrays, ACTIONS)
    assert not any(ACTIONS.forbidden() & set(sequence) for sequence in knowledge.portfolio)
    weights = np.diff(knowledge.transitions(0.1, ACTIONS), prepend=0)
    assert set(np.flatnonzero(weights.max(axis=0) == 0)) == ACTIONS.forbidden()


def test_mining_goes_on_from_its_state_and_generalises(pool, small):
    first, resumed = build(pool, **TINY_MINER), build(pool, **TINY_MINER)
    before = first.train(small[:3])
    resumed.load_weights(first.weights())
    resumed.load_training_state(first.training_state())
    np.testing.assert_equal(vars(resumed.knowledge), vars(first.knowledge))
    assert resumed.train(small[:3])["panel/first"] >= before["panel/first"]
    assert resumed.training_state()["iteration"] == 2
    assert resumed.knowledge.follows.sum() > first.knowledge.follows.sum() > 0
    assert score(confirm(pool, small[3:], resumed.solve(small[3:]), run=False))["R"] > 0.9


def test_the_search_beats_oz_and_accounts_for_its_time(pool, built_in):
    programs = [program for program in built_in if program.suite == "builtin-test"][:4]
    agent = build(pool, name="search", budget=0.5)
    proposals = agent.solve(programs)
    results = confirm(pool, programs, proposals, run=False)
    assert score(results)["R"] > 1
    assert [result.cost for result in results] == [min(cost for _, cost in p.trace) for p in proposals]
    loading = sum(program.load_seconds for program in programs)
    assert sum(proposal.cpu_seconds for proposal in proposals) >= agent.pool.cpu_seconds + loading


def test_what_a_sweep_finds_at_the_start_of_a_slice_is_traced_within_that_slice(pool, small):
    knowledge = Knowledge.shipped(find_toolchain())

    def one_try(island):
        job = Job(partial(refine, knowledge, island, Allowance(pause_at=0)), small[0])
        return pool.run([job])[0].unwrap()

    before = one_try(Island(random.Random(0), suggestions=[actions_of(["dce"])]))
    after = one_try(replace(before, sweep=list(actions_of(["sroa"]))))
    found_at, cost = after.trace[-1]
    assert cost == after.best.cost < before.best.cost
    assert before.seconds < found_at <= after.seconds


def test_a_guide_is_never_lost(pool, small):
    [found] = build(pool, name="search", budget=1).solve(small[1:2])
    agent = build(pool, name="search", budget=1e-9)
    agent.guidance = {small[1].uri: Proposal(found.sequence)}
    assert agent.solve(small[1:2])[0].trace[-1][1] == min(cost for _, cost in found.trace)
    agent.stop.set()
    assert [(p.sequence, bool(p.error)) for p in agent.solve(small[:2])] == [((), True), (found.sequence, False)]


@pytest.fixture(scope="module", params=["llvm-10", "llvm-22"])
def large(request, pool, tmp_path_factory):
    """Each function calls one static helper, which is too large to be worth inlining at every call."""
    lines = ["static int helper(int *a, int n) { int s = 0; while (n--) s += a[n] * a[s & 7] / (n + 3); return s; }"]
    for n in range(160):
        loop = f"for (int i = 0; i < n; i++) {{ if (a[i] > {n}) s += a[i]; else a[i] = s + a[i]; }}"
        lines.append(f"int f{n}(int *a, int n) {{ int s = helper(a, {n}); {loop} return s + helper(a, s); }}")
    path = tmp_path_factory.mktemp("large") / "large.c"
    path.write_text("\n".join(lines))
    return load_programs([path], pool, toolchain=request.param)[0]


def test_a_sample_is_a_valid_program_whose_helper_cannot_die(pool, large):
    sample = pool.run([Job(methodcaller("sample", 1000), large)])[0].unwrap()
    text = pool.run([Job(partial(views.observe, ["ir"], ()), sample)])[0].unwrap()[0]
    assert 1000 <= sample.instructions < 1200 < large.instructions / 4
    assert "@helper(" in text
    assert "define internal" not in text


def test_a_climb_takes_only_moves_that_help_and_replays_to_its_count(pool, large):
    sample = pool.run([Job(methodcaller("sample", 600), large)])[0].unwrap()
    knowledge = Knowledge.shipped(find_toolchain(large.toolchain))
    climb = pool.run([Job(partial(ascend, knowledge, Climb(), Allowance()), sample)])[0].unwrap()
    counts = [count for _, count in climb.trace]
    [result] = confirm(pool, [sample], [Proposal(climb.sequence)], run=False)
    assert climb.finished
    assert counts == sorted(set(counts), reverse=True)
    assert result.cost == counts[-1] <= result.oz


def test_with_no_time_for_the_whole_a_large_program_gets_its_samples_answer(pool, large, monkeypatch):
    monkeypatch.setattr("passlab.agents.search.climber._LEAST_SECONDS", 1e-6)
    agent = AgentSpec.parse({"name": "search", "budget": 1e-3}, large.toolchain).build(MeteredPool(pool), 0)
    [proposal] = agent.solve([large])
    [result] = confirm(pool, [large], [proposal], run=False)
    assert proposal.trace == ()
    assert result.cost < 0.6 * large.instructions


@settings(max_examples=15)
@given(index=st.integers(0, 3), sequence=st.lists(st.sampled_from(actions_of(REDUCING_PASSES)), max_size=25))
def test_no_pass_can_be_dropped_from_a_minimised_sequence(pool, small, index, sequence):
    def counts(*sequences):
        replayed = pool.run([Job(partial(tasks.skipped_and_replayed, sequences), small[index])])[0].unwrap()
        return [features[56] for _, features, _ in replayed]

    short, minimal = pool.run([Job(partial(minimise, tuple(sequence), math.inf), small[index])])[0].unwrap()
    before, after, *dropped = counts(sequence, short, *(short[:at] + short[at + 1 :] for at in range(len(short))))
    assert minimal
    assert after <= before
    assert all(count > after for count in dropped)


def test_minimising_says_when_it_ran_out_of_time(pool, small):
    sequence = actions_of(["sroa", "sroa"])
    assert pool.run([Job(partial(minimise, sequence, -1), small[0])])[0].value == (sequence, False)


def test_weights_from_elsewhere_are_refused(tmp_path):
    (tmp_path / "cut").write_bytes(storage.shipped("miner").read_bytes()[:-9])
    with pytest.raises(InputError, match="not a whole file"):
        storage.load(tmp_path / "cut")
    storage.save(tmp_path / "newer", {}, {"format": storage.FORMAT + 1})
    with pytest.raises(InputError, match="newer passlab"):
        storage.load(tmp_path / "newer")
