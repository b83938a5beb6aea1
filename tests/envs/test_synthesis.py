from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from passlab.compilers.llvm10.module import LlvmModule
from passlab.envs.synthesis.assessment import assess
from passlab.envs.synthesis.grammar import TOKENS
from passlab.envs.synthesis.sorting import latency_reward
from passlab.envs.synthesis.tasks import SortingConfig
from passlab.experiments.configs.trial import Stage
from passlab.synthesis.networks import networks
from passlab.synthesis.operations import OPERATIONS

AB, AC, BC, DONE = range(4)
LOWEST_ONE = {"file": str(Path(__file__).parents[2] / "examples/lowest_one.c"), "function": "lowest_one"}


def make(name, pool, **options):
    return gymnasium.make(f"passlab.envs:passlab/{name}-v0", pool=pool, **options).unwrapped


def play(env, actions):
    env.reset()
    *earlier, last = [env.step(action) for action in actions]
    assert not any(step[1] or step[2] for step in earlier)
    assert last[2]
    return last[1], last[4]


def write(env, words):
    return play(env, [TOKENS.index(word) for word in words.split()])


def allowed(observation):
    return {token for token, mask in zip(TOKENS, observation[len(TOKENS) :], strict=True) if mask}


@pytest.mark.parametrize(("name", "options"), [("IrTokens", {}), ("Sorting", {}), ("Function", LOWEST_ONE)])
def test_it_passes_gymnasiums_checks(name, options):
    with make(name, None, **options) as env:
        check_env(env)


def test_the_vocabulary_has_about_fifty_tokens():
    assert 45 <= len(TOKENS) <= 55


@pytest.mark.parametrize(
    ("words", "valid", "computes", "error"),
    [
        ("ret i32 0 }", True, False, ""),
        ("%v0 = add i32 %b , 0 ret i32 %v0 }", True, False, ""),
        ("%v0 = icmp slt i32 %a , %b %v1 = select i1 %v0 , i32 %a , i32 %b ret i32 %v1 }", True, True, ""),
        ("br label %first first: br label %first }", True, False, "it did not finish"),
        ("%v0 = sub i32 %a , %b %v1 = sdiv i32 7 , %v0 ret i32 %v1 }", True, False, "it crashed"),
        ("ret i1 0 }", False, False, "doesn't match function result type"),
        ("br label %second }", False, False, "undefined value"),
        ("%v0 = add i32 %v0 , 1 ret i32 %v0 }", False, False, "Only PHI nodes"),
    ],
)
def test_programs_are_really_verified_and_run(pool, words, valid, computes, error):
    pids = [sandbox.pid for sandbox in pool.sandboxes]
    reward, info = write(make("IrTokens", pool, reward="valid"), words)
    assert (reward, info["valid"], info["computes"]) == (valid, valid, computes)
    assert error in info["error"]
    assert bool(error) == bool(info["error"])
    assert [sandbox.pid for sandbox in pool.sandboxes] == pids


def test_the_varied_reward_pays_less_for_a_function_seen_before(pool):
    env = make("IrTokens", pool)
    first, same, other, trivial = (
        write(env, words)[0]
        for words in (
            "%v0 = add i32 %a , %a ret i32 %v0 }",
            "%v0 = mul i32 2 , %a ret i32 %v0 }",
            "%v0 = mul i32 3 , %a ret i32 %v0 }",
            "ret i32 0 }",
        )
    )
    assert first == other > same > trivial > write(env, "ret i1 0 }")[0]


def test_the_grammar_masks_syntax_and_scope_but_not_types(pool):
    env = make("IrTokens", pool)
    assert allowed(env.reset()[0]) == {"%v0", "ret", "br"}
    masks = [allowed(env.step(TOKENS.index(word))[0]) for word in "%v0 = add i32 %a , 1 ret i32".split()]  # noqa: SIM905
    assert masks[2] == {"i32", "i1"}
    assert "%v0" not in masks[3]
    assert "%v0" in masks[-1]
    assert allowed(make("IrTokens", pool, grammar=False).reset()[0]) == set(TOKENS)


def test_partial_credit_and_the_mask_on_an_early_done(pool):
    env = make("Sorting", pool, curriculum=False)
    assert [env.reset()[0][-1], env.step(AB)[0][-1], env.step(BC)[0][-1]] == [0, 0, 1]
    reward, info = play(env, [AB, BC, DONE])
    assert (info["success"], reward) == pytest.approx((4 / 6, 0.5 * 4 / 6))
    reward, info = play(env, [AB, BC, AB, DONE])
    assert (info["success"], info["comparators"], reward) == pytest.approx((1, 3, 1.4 - 3 * 0.02))


def test_the_curriculum_moves_on_at_85_percent(pool):
    assert networks.all_permutations(3)[0].tolist() == [2, 1, 3]
    env = make("Sorting", pool)
    for _ in range(7):
        play(env, [BC, BC, DONE])
    for _ in range(33):
        play(env, [AB, AB, DONE])
    assert env.memory["cases"] == 1
    play(env, [AB, AB, DONE])
    assert env.memory["cases"] == 2


def test_stage_three_learns_its_patterns_from_its_own_episodes(pool):
    env = make("Sorting", pool, reward="fast", curriculum=False)
    long, short = [AB, AC, AB, AC, BC, DONE], [AC, AB, BC, DONE]
    reward, info = play(env, long)
    assert reward == pytest.approx(1 + 0.8)  # its own baseline, and the shortest so far
    assert info["latency"] > 0
    new, again = play(env, short)[0], play(env, short)[0]
    assert again - new == pytest.approx(0.3)
    assert env.memory["patterns"] == [[[0, 2], [0, 1], [1, 2]]]
    assert play(env, long)[0] == pytest.approx(1 + 0.8 / 4)


def test_latency_is_clipped_as_in_the_paper():
    assert [latency_reward(10, latency) for latency in (1, 9, 10, 30)] == pytest.approx([2, 0.4, 0, -0.2])


def test_the_zero_one_proof_agrees_with_running_every_permutation(pool):
    env, rng, verdicts = make("Sorting", pool, inputs=4, curriculum=False), np.random.default_rng(0), set()
    for _ in range(40):
        actions = rng.integers(6, size=12).tolist()
        proved = networks.Network(4, tuple(networks.swaps(4)[action] for action in actions)).is_correct()
        assert proved == (play(env, [*actions, 6])[1]["success"] == 1)
        verdicts.add(proved)
    assert verdicts == {True, False}


def test_the_mask_carries_a_decaying_epsilon_and_a_bias_toward_patterns(pool):
    env = make("Sorting", pool, curriculum=False, epsilon=0.3, epsilon_half_life=1, pattern_bias=0.2)
    assert env.reset()[0][-4:] == pytest.approx([0.9, 0.9, 0.9, 0])
    play(env, [AC, AB, BC, DONE])
    assert env.reset()[0][-4:] == pytest.approx([0.95, 0.75, 0.95, 0])
    assert env.step(AB)[0][-4:] == pytest.approx([0.95, 0.95, 0.95, 0])
    assert env.config.for_assessment() == SortingConfig(curriculum=False, epsilon_half_life=1)


def test_returning_anything_but_the_latest_value_can_be_masked(pool):
    env = make("IrTokens", pool, return_latest=True)
    assert allowed(env.reset()[0]) == {"%v0"}
    words = "%v0 = add i32 %a , 1 %v1 = add i32 %a , 2 ret i32"
    assert [allowed(env.step(TOKENS.index(word))[0]) for word in words.split()][-1] == {"%v1"}


def test_new_options_leave_the_dumps_of_stored_trials_as_they_were():
    dumped = Stage.parse({"environment": "ir-tokens", "iterations": 1}).model_dump()["environment"]
    assert dumped == {"name": "ir-tokens", "reward": "varied", "grammar": True, "max_steps": 40}


@pytest.fixture
def function_env(pool, tmp_path):
    (tmp_path / "f.c").write_text("unsigned f(unsigned x) { return x * 7 == 91919191 ? 0 : x - 1; }")
    return make("Function", pool, file=str(tmp_path / "f.c"), function="f", max_instructions=5)


def test_random_allowed_actions_always_write_a_function(function_env):
    random = np.random.default_rng(0)
    for _ in range(60):
        observation, ended = function_env.reset()[0], False
        while not ended:
            choices = np.flatnonzero(observation[-function_env.action_space.n :])
            observation, _, ended, _, info = function_env.step(random.choice(choices))
        LlvmModule(info["program"].encode()).verify()


def test_passing_the_tests_is_not_success_and_the_counterexample_joins_them(function_env):
    one, x = len(OPERATIONS) + 1, len(OPERATIONS) + 8
    decrement = [OPERATIONS.index("sub"), x, one]
    reward, info = play(function_env, decrement)
    assert (reward, info["success"]) == (0.5, 0)
    [[counterexample]] = function_env.memory["counterexamples"]
    assert counterexample * 7 % 2**32 == 91919191
    function_env.reset()
    assert not any(function_env.step(action)[2] for action in decrement)


def test_a_proved_function_is_a_success(pool):
    env = make("Function", pool, **LOWEST_ONE)
    zero, x, first = len(OPERATIONS), len(OPERATIONS) + 8, len(OPERATIONS) + 12
    reward, info = play(env, [OPERATIONS.index("sub"), zero, x, OPERATIONS.index("and"), x, first])
    assert (reward, info["success"], info["instructions"]) == (pytest.approx(1.6), 1, 2)


PLUGIN = """
from passlab.envs.synthesis.base import SynthesisEnv
from passlab.envs.synthesis.tasks import SynthesisTask

class GuessEnv(SynthesisEnv):
    def __init__(self, *, pool=None, memory=None, **options):
        self.config = Guess.parse(options)
        super().__init__(self.config, 0, 3, pool, memory)

    def resetting(self, options):
        return self.observation([], [1, 1, 1]), {}
        yield

    def stepping(self, action):
        right = float(self.checked(action) == self.config.answer)
        return self.observation([], [1, 1, 1]), right, True, False, {"success": right, "program": str(action)}
        yield

class Guess(SynthesisTask):
    environment = GuessEnv
    answer: int = 0
"""


def test_a_task_can_be_a_plugin(pool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "guess_task.py").write_text(PLUGIN)
    stage = Stage.parse({"environment": {"name": "guess_task.py:Guess", "answer": 2}, "iterations": 1})
    assert Stage.parse(stage.model_dump()) == stage
    assessment = assess(stage.environment, pool, lambda envs, greedy: [play(envs.envs[0], [2])[1]], thorough=True)
    assert assessment == ({"success": 1}, ["2"])
