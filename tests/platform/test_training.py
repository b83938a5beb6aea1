"""A trial's stages, budgets and checkpoints, without Tune."""

import numpy as np
import pytest

from passlab.experiments.configs.trial import TrialConfig
from passlab.experiments.trials.training import Training

AGENT = {"name": "lm-ma-es", "population": 6, "top_k": 4, "max_steps": 2}


def finish(training):
    history = []
    while not training.done:
        history += training.advance().history
    return history


def test_the_population_is_carried_across_a_schedule_and_a_checkpoint(pool, small, tmp_path):
    schedule = [{"programs": "a", "iterations": 2}, {"programs": "b", "iterations": 3}]
    config, corpus = TrialConfig.parse({"agent": AGENT, "schedule": schedule}), {"a": small[:1], "b": small[1:2]}
    first, second = Training(config, pool, corpus), Training(config, pool, corpus)
    assert [step for step, _ in first.advance().history] == [1, 2]
    first.save(tmp_path)
    second.load(tmp_path)
    assert [(step, metrics["stage"]) for step, metrics in finish(second)] == [(3, 1), (4, 1), (5, 1)]
    by_hand = config.agent.build(first.agent.pool, 0)
    for programs in [corpus["a"]] * 2 + [corpus["b"]] * 3:
        by_hand.train(programs)
    np.testing.assert_equal(second.agent.weights(), by_hand.weights())


def test_a_budget_of_passes_ends_training(pool, small):
    config = TrialConfig.parse({"agent": AGENT, "train": "a", "budget": {"passes": 60}, "max_growth": 47})
    *_, (_, before), (_, last) = finish(Training(config, pool, {"a": small[:1]}))
    assert before["passes"] < 60 <= last["passes"]


def test_a_synthesis_task_keeps_its_curriculum_across_a_checkpoint(pool, ray_running, tmp_path):
    agent = {"name": "actor-critic", "envs": 8, "batch": 64, "hidden": [16]}
    config = TrialConfig.parse({"agent": agent, "schedule": [{"environment": "sorting", "iterations": 10}]})
    first, second = Training(config, pool, {}), Training(config, pool, {})
    episodes = first.advance().history[-1][1]["episodes"]
    first.save(tmp_path)
    second.load(tmp_path)
    assert finish(second)[0][1]["episodes"] == pytest.approx(1.2 * episodes, rel=0.15)
