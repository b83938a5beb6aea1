"""passlab against what CompilerGym 0.2.5 recorded."""

import json
from functools import partial

import pytest

import tasks
from passlab.compilers.features import AUTOPHASE_NAMES, INSTCOUNT_NAMES
from passlab.compilers.jobs import Job, Setup
from passlab.compilers.loading import load_programs
from passlab.compilers.passes import PASSES, actions_of
from passlab.measure.replay import Proposal, confirm


def test_names_are_in_compilergyms_order(reference):
    spaces = json.loads((reference / "spaces.json").read_text())
    assert spaces == {
        "passes": list(PASSES),
        "autophase": list(AUTOPHASE_NAMES),
        "instcount": list(INSTCOUNT_NAMES),
    }


@pytest.mark.parametrize("skip", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_every_recorded_episode_replays_exactly(reference, pool, skip):
    traces = [json.loads(line) for line in (reference / "traces.jsonl").read_text().splitlines()]
    programs = {p.name: p for p in load_programs([f"benchmark://{t['program']}" for t in traces], pool)}
    jobs = [
        Job(partial(tasks.trace, t["actions"]), programs[t["program"]], Setup(skip=skip, exact=True)) for t in traces
    ]
    assert len(jobs) == 378
    for trace, outcome in zip(traces, pool.run(jobs), strict=True):
        baselines = trace["O0"], trace["Oz"], trace["O3"]
        expected = baselines, trace["instructions"], trace["autophase"] + trace["instcount"]
        assert outcome.unwrap() == expected, trace["program"]


def test_the_self_checking_suite_runs(reference, pool, confined):
    programs = load_programs(["chstone-v0"], pool)
    results = confirm(pool, programs, [Proposal(actions_of(["sroa", "instcombine"]))] * len(programs), run=True)
    assert [result.checked for result in results] == ["ran"] * 12
