"""How a generation is sampled quickly, and cut into jobs."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from passlab.agents.evolution.library import algorithms
from passlab.agents.evolution.lm_ma_es import MendedLmMaEs
from passlab.agents.evolution.workload import Workload


@pytest.mark.parametrize(("population", "sandboxes"), [(2, 256), (24, 2), (1000, 256)])
def test_each_episode_is_in_exactly_one_job(small, population, sandboxes):
    parts = Workload().split(small, population, 8000, sandboxes)
    episodes = [(part.row, member) for part in parts for member in range(population)[part.members]]
    assert episodes == [(row, member) for row in range(len(small)) for member in range(population)]


def test_jobs_are_sized_by_the_time_that_their_program_took(small):
    quick, slow = (replace(program, instructions=500) for program in small[:2])
    workload = Workload()
    workload.record(quick, 0.01)
    workload.record(slow, 0.09)
    firsts = {part.row: part for part in workload.split([quick, slow], 900, 8000, 100) if part.members.start == 0}
    assert firsts[0].members.stop == pytest.approx(30, abs=1)
    assert firsts[1].members.stop == pytest.approx(3, abs=1)
    assert firsts[1].work / firsts[1].members.stop == pytest.approx(9 * firsts[0].work / firsts[0].members.stop)


def test_the_samples_are_those_of_evosaxs_plain_loop():
    strategy = MendedLmMaEs(8, np.zeros(40, np.float32))
    params = strategy.default_params
    key = jax.random.key(0)
    state = strategy.init(key, np.ones(40, np.float32), params)
    state = state.replace(M=jax.random.normal(key, state.M.shape), generation_counter=strategy.m - 2)
    expected, _ = algorithms.LM_MA_ES._ask(strategy, key, state, params)
    np.testing.assert_allclose(strategy.ask(key, state, params)[0], expected, atol=1e-4)
