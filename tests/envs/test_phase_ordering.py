import copy
import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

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
        {"observation": "graph", "mask": True},
    ],
)
def test_it_passes_gymnasiums_checks(make, c_program, options):
    programs = [c_program("int f(int x) { return x + 1; }"), c_program("int g(int x) { return x ? g(x - 1) : 2; }")]
    with make(programs=programs, pool=None, **options) as env:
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


@pytest.mark.parametrize("action", [124, -1, 1.5, True, None, [1, 124], [[1]], np.array([0.5])])
def test_bad_actions(make, action):
    env = make().unwrapped
    env.reset()
    with pytest.raises(InputError, match="is not in"):
        env.step(action)


@pytest.mark.parametrize(
    "options",
    [
        {"max_steps": 3},
        {"patience": 1, "top_k": 2, "history": True},
        {"observation": "ir"},
        {"observation": "graph", "mask": True},
    ],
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


def test_reset_takes_compilergyms_word_for_a_program_and_no_unknown_option(make, small):
    env = make(programs=small)
    for wanted in (small[3].name, small[3].uri, 3):
        assert env.reset(options={"benchmark": wanted})[1]["program"] == small[3].name
    with pytest.raises(InputError, match="unknown option of reset 'programme': did you mean 'program'"):
        env.reset(options={"programme": small[3].name})
    with pytest.raises(InputError, match="numbered 0 to 3"):
        env.reset(options={"program": 4})


@pytest.mark.parametrize(
    "action", ["-sroa -gvn", "sroa,gvn", ["-sroa", "barrier", GVN], (SROA, np.int64(GVN)), np.array([SROA, GVN])]
)
def test_a_step_takes_names_and_any_number_of_passes(make, action):
    single, several = make(), make(max_steps=2)
    single.reset(), several.reset()
    rewards = [single.step(name)[1] for name in ("-sroa", "gvn")]
    _, reward, _, truncated, _ = several.step(action)
    assert several.unwrapped.passes == single.unwrapped.passes == ["-sroa", "-gvn"]
    assert (reward, truncated) == (pytest.approx(sum(rewards)), False)
    assert several.step([])[1:4] == (0, False, True)


def test_names_follow_a_subset_of_the_actions(make):
    assert make().unwrapped.action_names[SROA] == "-sroa"
    env = make(actions=["gvn", "sroa"], history=True, max_steps=4)
    assert env.unwrapped.action_names == ("-gvn", "-sroa")
    env.reset()
    assert env.step("-sroa")[0][-2:].tolist() == [0, 0.25]
    assert env.step("-instcombine")[0][-2:].tolist() == [0, 0.25]
    with pytest.raises(InputError, match="did you mean '-sroa'"):
        env.step(["-gvn", "-sroaa"])
    assert env.unwrapped.passes == ["-sroa", "-instcombine"]


def test_any_observation_can_be_had_on_demand(make):
    names = ["instcount", "ir", "graph", "autophase_norm"]
    env = make(history=True).unwrapped
    env.reset(), env.step("-sroa -gvn")
    together = env.observe(names)
    assert list(together) == names
    for name in names:
        other = make(observation=name)
        other.reset()
        np.testing.assert_equal(together[name], other.step("-sroa -gvn")[0])
        np.testing.assert_equal(together[name], env.observe(name))
    with pytest.raises(InputError, match="sandbox='compilergym'"):
        env.observe("programl")


def test_it_renders_as_text_or_not_at_all(make):
    silent, text = make(render_mode=None), make(render_mode="ansi")
    silent.reset(), text.reset()
    assert silent.unwrapped.render() is None
    assert "define " in text.render()


def test_the_action_mask_hides_what_is_known_to_change_nothing(make):
    env = make(actions=["-sroa", "-gvn", "-inline"], cautious_steps=2).unwrapped
    env.reset()
    assert env.action_masks().tolist() == [True, True, False]
    while env.action_masks()[0]:
        env.step("-sroa")
    assert env.action_masks().tolist() == [False, True, True]
    assert env.fork().step("-sroa")[1] == 0
    assert env.step("-gvn")[1] > 0
    assert env.action_masks().all()


def play(env, actions):
    """The steps, a draw from the action space, and the first states of the next episodes."""
    return [env.step(action) for action in actions], env.action_space.sample(), [env.reset() for _ in range(4)]


@pytest.mark.parametrize(
    "duplicate",
    [
        lambda env: env.unwrapped.fork(),
        lambda env: copy.copy(env.unwrapped),
        copy.deepcopy,
        lambda env: pickle.loads(pickle.dumps(env)),
    ],
    ids=["fork", "copy", "deepcopy", "pickle"],
)
def test_a_copy_goes_on_as_its_original_would_and_leaves_it_alone(make, small, duplicate):
    actions = ["-barrier", "-gvn", "-instcombine", "-simplifycfg"]
    env, untouched = (make(programs=small, history=True, mask=True, max_steps=6) for _ in range(2))
    for each in (env, untouched):
        each.reset(seed=1), each.action_space.seed(1), each.step("-sroa"), each.step("-loweratomic")
    expected = play(untouched, actions)
    with duplicate(env) as twin:
        np.testing.assert_equal(play(twin, actions), expected)
    np.testing.assert_equal(play(env, actions), expected)


def test_forks_share_a_sandbox_across_threads_until_the_last_is_closed(make):
    env = make(pool=None).unwrapped
    env.reset()
    forks = [env.fork() for _ in range(4)]
    env.close()
    sequences = np.random.default_rng(0).integers(124, size=(4, 40)).tolist()

    def final_cost(fork, sequence):
        return [fork.step(action)[4]["cost"] for action in sequence][-1]

    with ThreadPoolExecutor(4) as threads:
        costs = list(threads.map(final_cost, forks, sequences))
    assert costs == [env.fork().step(sequence)[4]["cost"] for sequence in sequences]
    for fork in forks:
        assert env.pool.pid
        fork.close()
    assert env.pool.pid is None
