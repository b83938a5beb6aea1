"""A trial costs what it would have cost alone."""

from functools import partial

import tasks
from passlab.compilers.jobs import Job
from passlab.compilers.passes import actions_of
from passlab.experiments.configs.trial import TrialConfig
from passlab.experiments.trials.training import Training
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Sandbox
from passlab.system import clock


def test_a_second_trial_pays_for_the_passes_that_it_does_not_have_to_run(small):
    job = Job(partial(tasks.passes_run_by, actions_of(["sroa", "gvn", "instcombine"])), small[0])
    with Sandbox() as sandbox:
        first, second = MeteredPool(sandbox), MeteredPool(sandbox)
        really_run = [trial.run([job])[0].unwrap() for trial in (first, second, second)]
    assert really_run == [3, 0, 0]
    assert first.passes == second.passes == 3


def test_a_remembered_result_costs_its_time_once():
    from passlab.compilers.workspace import Workspace

    workspace = Workspace(owner="first")
    memo = workspace.work_out(clock.add, 100.0)
    workspace.owner = "second"
    began = clock.cpu_seconds()
    assert [workspace.pay(memo), workspace.pay(memo)] == [True, False]
    assert 100 <= clock.cpu_seconds() - began < 200


def test_a_budget_of_passes_trains_for_as_long_on_any_pool(pool, small):
    agent = {"name": "lm-ma-es", "population": 4, "batch": 1, "top_k": 6}
    config = TrialConfig.parse({"agent": agent, "train": "a", "budget": {"passes": 150}, "evaluate_every": 100})
    with Sandbox() as fresh:
        histories = [Training(config, each, {"a": small[:2]}).advance().history for each in (pool, pool, fresh)]
    charged = [[metrics["passes"] for _, metrics in history] for history in histories]
    assert charged[0] == charged[1] == charged[2]
    assert len(charged[0]) > 1


def test_start_up_is_nobodys_cost(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(clock, "_start_up", {"seconds": 0.0, "cpu_seconds": 0.0})
    monkeypatch.setattr(clock.time, "process_time", lambda: now[0])
    with clock.starting_up():
        now[0] += 5
    now[0] += 2
    assert clock.working_time()["cpu_seconds"] == 2
