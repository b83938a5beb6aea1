import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from passlab.envs.synthesis.grammar import TOKENS
from passlab.envs.synthesis.sorting import latency_reward
from passlab.synthesis.networks import networks

AB, AC, BC, DONE = range(4)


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


@pytest.mark.parametrize("name", ["IrTokens", "Sorting"])
def test_it_passes_gymnasiums_checks(name):
    with make(name, None) as env:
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
