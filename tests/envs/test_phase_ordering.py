import os
import signal

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from passlab.compilers.passes import action_of, actions_of
from passlab.errors import InputError

ID = "passlab.envs:passlab/PhaseOrdering-v0"
SROA, BARRIER, GVN = actions_of(["sroa", "barrier", "gvn"])


@pytest.fixture
def make(pool, small):
    def make(**options):
        return gymnasium.make(ID, **{"programs": small[:1], "pool": pool} | options)

    return make


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"observation": "instcount", "top_k": 3},
        {"observation": "instcount_norm", "history": True, "actions": ["-sroa", "gvn", 53], "patience": 2},
        {"observation": "ir"},
    ],
)
def test_it_passes_gymnasiums_checks(options):
    with gymnasium.make(ID, programs=["builtin-test:2"], **options) as env:
        check_env(env.unwrapped)


def test_rewards_add_up_to_the_share_of_ozs_reduction(make):
    env = make()
    observation, start = env.reset(seed=0)
    assert observation[51] == start["instructions"] > start["oz"]
    steps = [env.step(action) for action in (SROA, BARRIER, np.int64(GVN))]
    reduction = start["instructions"] - steps[-1][4]["instructions"]
    assert sum(step[1] for step in steps) == pytest.approx(reduction / (start["instructions"] - start["oz"]))
    assert env.unwrapped.passes == ["-sroa", "-gvn"]


def test_normalised_counts_are_shares_of_the_total(make):
    counts, shares = (make(observation=name).reset()[0] for name in ("instcount", "instcount_norm"))
    np.testing.assert_allclose(shares, counts[1:] / counts[0], rtol=1e-6)


def test_a_top_k_step_runs_its_passes_in_order(make):
    single, several = make(), make(top_k=2)
    single.reset(), several.reset()
    single.step(GVN)
    assert (several.step([GVN, SROA])[0] == single.step(SROA)[0]).all()


def test_patience_terminates_and_max_steps_truncates(make):
    patient, short = make(patience=2), make(max_steps=2)
    patient.reset(), short.reset()
    ends = [patient.step(action)[2:4] for action in (BARRIER, SROA, BARRIER, BARRIER)]
    assert ends == [(False, False)] * 3 + [(True, False)]
    assert [short.step(SROA)[2:4] for _ in range(2)] == [(False, False), (False, True)]


def test_action_subsets_and_history(make):
    env = make(actions=["-gvn", "-sroa"], history=True, max_steps=4)
    env.reset()
    env.step(1)
    assert env.step(1)[0][-2:].tolist() == [0, 0.5]
    assert env.unwrapped.passes[0] == "-sroa"
    assert env.reset()[0][-2:].tolist() == [0, 0]


def test_the_mask_rules_out_what_has_just_changed_nothing(make):
    env = make(actions=["-sroa", "-loweratomic", "-barrier"], mask=True)
    assert env.reset()[0][-3:].tolist() == [1, 1, 1]
    masks = [env.step(action)[0][-3:].tolist() for action in (1, 2, 0, 1)]
    assert masks == [[1, 0, 1], [1, 0, 0], [1, 1, 1], [1, 0, 1]]


def test_risky_passes_wait_for_the_cautious_steps_or_for_the_others_to_stall(make):
    def masks(**options):
        env = make(actions=["-barrier", "-sroa", "-inline"], mask=True, **options)
        return [env.reset()[0][-1], *(env.step(action)[0][-1] for action in (1, 0, 1))]

    assert masks(cautious_steps=2) == [0, 0, 1, 1]
    assert masks(cautious_steps=9) == [0, 0, 0, 1]


def test_log_rewards_add_up_to_the_log_of_the_shrinkage(make):
    env = make(log_reward=True)
    start, steps = env.reset()[1], [env.step(action) for action in (SROA, GVN)]
    assert sum(step[1] for step in steps) == pytest.approx(np.log(start["cost"] / steps[-1][4]["cost"]))


def test_a_program_can_be_chosen(make, small):
    env = make(programs=small)
    assert env.reset(options={"program": small[2].name})[1]["instructions"] == small[2].instructions
    assert len({env.reset(seed=seed)[1]["program"] for seed in range(20)}) == 4


def test_an_episode_survives_its_sandbox(make):
    steady = make()
    steady.reset(), steady.step(SROA)
    with make(pool=None) as env:
        env.reset(), env.step(SROA)
        os.kill(env.unwrapped.pool.pid, signal.SIGKILL)
        assert env.step(GVN)[1:] == steady.step(GVN)[1:]


def test_a_failed_pass_ends_the_episode_with_its_cause(make, c_program):
    program = c_program("int f(int *a) { int s = 0;" + "if (a[s]) s += a[1];" * 60 + "return s; }")
    env = make(programs=[program], max_growth=1.001)
    env.reset()
    for name in ("sroa", "instcombine", "gvn", "break-crit-edges", "reg2mem"):
        _, reward, terminated, _, info = env.step(action_of(name))
    assert (reward, terminated) == (0, True)
    assert "grew" in info["error"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"actions": ["-sroaa"]}, "did you mean '-sroa'"),
        ({"observation": "autophaze"}, "did you mean 'autophase'"),
        ({"max_step": 3}, "did you mean 'max_steps'"),
        ({"top_k": 200}, "only 124 actions"),
        ({"reward": "speed"}, "unknown reward"),
        ({"programs": []}, "at least one"),
    ],
)
def test_bad_options(make, options, message):
    with pytest.raises(InputError, match=message):
        make(**options)


@pytest.mark.parametrize("action", [124, -1, 1.5, [1, 2]])
def test_bad_actions(make, action):
    env = make().unwrapped
    env.reset()
    with pytest.raises(InputError, match="is not in"):
        env.step(action)


@pytest.mark.parametrize(
    "options", [{"max_steps": 3}, {"patience": 1, "top_k": 2, "history": True}, {"observation": "ir"}]
)
def test_the_vector_env_matches_gymnasiums_own(pool, small, options):
    ours, theirs = (
        gymnasium.make_vec(ID, 5, vectorization_mode=mode, programs=small, pool=pool, **options)
        for mode in ("vector_entry_point", "sync")
    )
    np.testing.assert_equal(ours.reset(seed=3), theirs.reset(seed=3))
    ours.action_space.seed(0)
    for _ in range(12):
        actions = ours.action_space.sample()
        np.testing.assert_equal(ours.step(actions), theirs.step(actions))
