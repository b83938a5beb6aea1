from functools import partial

import numpy as np
import pytest
import torch

from passlab.agents import storage
from passlab.agents.agent import Inheritance
from passlab.agents.macros import lessons, policy
from passlab.agents.macros.env import MacroEnv
from passlab.agents.macros.episode import PROGRESS, RETURN_SCALE, Library, MacroEpisode, gain
from passlab.agents.registry import AgentSpec
from passlab.agents.tables import rows_of
from passlab.compilers.jobs import Job
from passlab.compilers.passes import RISKY_PASSES, actions_of, names_of
from passlab.errors import InputError
from passlab.experiments.configs.files import read_config
from passlab.experiments.policies import find_policy, read_policy
from passlab.measure.replay import Proposal, confirm
from passlab.measure.scores import score
from passlab.sandbox.metered_pool import MeteredPool
from steps import begun, trained

MINER = {"name": "macros", "macros": 4, "steps": 5, "candidates": 9, "length": 6, "panel": 3}
TEACHER = {"name": "teacher", "episodes": 12, "exploration": 0.5}
SPOILING = ["-reg2mem"]
CLEANING = ["-sroa", "-instcombine"]
MERGING = ["-simplifycfg", "-gvn"]
LIBRARY = Library(tuple(map(actions_of, (CLEANING, SPOILING, MERGING))), steps=3, order=(0, 1, 2))


def handed_on(options, pool, inheritance, splits):
    agent = trained(options, pool, inheritance, splits)
    return inheritance | Inheritance({options["name"]: agent.weights()}, tuple(getattr(agent, "tables", ())))


def costs_of(pool, programs, proposals):
    return [result.cost for result in confirm(pool, programs, proposals, run=False)]


def after(pool, programs, passes):
    return costs_of(pool, programs, [Proposal(actions_of(passes))] * len(programs))


def stored_and_read(options, agent, pool, folder):
    storage.save_agent(folder / storage.WEIGHTS, AgentSpec.parse(options), agent)
    return read_policy(folder / storage.WEIGHTS).build(MeteredPool(pool), 0)


@pytest.fixture(scope="module")
def splits(built_in):
    programs = sorted(built_in, key=lambda program: program.instructions)
    return {"train": programs[:6], "validation": programs[6:9]}


@pytest.fixture(scope="module")
def taught(pool, splits):
    """The fixed order spoils the module in its second step, so a policy has something to learn."""
    mined = Inheritance({"macros": LIBRARY.to_weights()})
    return handed_on(TEACHER, pool, mined, splits)


@pytest.fixture(scope="module")
def imitated(pool, taught, splits):
    options = {"name": "imitation", "hidden": [16], "epochs": 40, "learning_rate": 0.01}
    return handed_on(options, pool, taught, splits)


def test_an_episode_only_goes_forwards_and_keeps_its_best_prefix(pool, small):
    def take(episode, choice):
        return pool.run([Job(partial(episode.take, choice), small[0])])[0].unwrap()

    cleaned = pool.run([Job(partial(MacroEpisode.begin, LIBRARY), small[0])])[0].unwrap()
    spoilt = take(cleaned, 1)
    assert names_of(spoilt.sequence) == CLEANING + SPOILING
    assert names_of(spoilt.best_sequence) == CLEANING
    assert [spoilt.lowest_cost, spoilt.cost] == [after(pool, small[:1], p)[0] for p in (CLEANING, CLEANING + SPOILING)]
    assert spoilt.history()[PROGRESS] == pytest.approx(2 / 3)
    assert len(spoilt.observe()) == LIBRARY.observation_size
    assert take(take(cleaned, 0), 0).allowed.tolist() == [False, True, True]


def test_mining_keeps_risky_passes_apart_and_resumes_exactly(pool, splits):
    whole = begun(MINER, pool, Inheritance(), splits)
    for _ in range(3):
        whole.train([])
    resumed = begun(MINER, pool, Inheritance(), splits)
    resumed.load_weights(whole.weights())
    resumed.load_training_state(whole.training_state())
    for agent in (whole, resumed):
        while not agent.finished:
            agent.train([])
    np.testing.assert_equal(resumed.weights(), whole.weights())
    risky = [set(names_of(macro)) & set(RISKY_PASSES) for macro in Library.from_weights(whole.weights()).macros]
    assert risky[:2] == [set(), set()]
    assert max(map(len, risky)) <= 1
    assert score(confirm(pool, splits["validation"], whole.solve(splits["validation"]), run=False))["R"] > 0.97


def test_a_lesson_has_each_macros_true_cost(pool, taught, splits):
    program = splits["validation"][0]
    row = next(row for row in rows_of(taught.tables, "validation") if row["program"] == program.name)
    assert [row["cost"]] == after(pool, [program], CLEANING)
    assert row["costs"] == [after(pool, [program], CLEANING + each)[0] for each in (CLEANING, SPOILING, MERGING)]
    assert {row["program"] for row in rows_of(taught.tables, "train")} == {each.name for each in splits["train"]}


def test_harm_counts_most_at_the_start_and_not_at_the_end():
    row = {"cost": 1000, "costs": [1001, 990, 1002], "histories": [[0.0], [1.0]]}
    first, last = lessons.worths_of(row)
    assert first[1] == last[1] == pytest.approx(gain(1000, 990))
    assert first[2] == pytest.approx(3 * gain(1000, 1002))
    assert last[2] == 0


def test_imitation_avoids_the_spoiling_macro_and_later_lessons_follow_it(pool, imitated, splits):
    programs = splits["validation"]
    outcomes = pool.run([Job(partial(policy.roll_out, imitated.weights["imitation"]), each) for each in programs])
    assert all(np.less([outcome.value.lowest_cost for outcome in outcomes], after(pool, programs, CLEANING)))
    again = handed_on(TEACHER | {"exploration": 0, "held_out_episodes": 0}, pool, imitated, splits)
    rows = list(rows_of(again.tables[len(imitated.tables) :], "train"))
    assert all(row["cost"] < 1.05 * row["lowest"] for row in rows)


def test_numpy_scores_macros_as_torch_does(pool, taught, splits, small):
    agent = begun({"name": "imitation", "hidden": [8, 4]}, pool, taught, splits)
    agent.train([])
    episode = pool.run([Job(partial(policy.roll_out, agent.weights()), small[0])])[0].unwrap()
    network = agent.trainer.module.cpu()
    with torch.no_grad():
        expected = network.policy(network.embed(torch.tensor(episode.observe()), None)[0])
    np.testing.assert_allclose(policy.macro_scores(agent.weights(), episode), expected, atol=1e-4)


def test_the_return_is_what_the_best_prefix_gains_over_the_clean_up(pool, small):
    env = MacroEnv(LIBRARY, small[:1], MeteredPool(pool))
    env.reset(seed=0)
    steps = [env.step(action) for action in (2, 1)]
    [cleaned], [merged] = (after(pool, small[:1], passes) for passes in (CLEANING, CLEANING + MERGING))
    assert [step[1] for step in steps] == pytest.approx([RETURN_SCALE * gain(cleaned, merged), 0])
    assert [step[2] for step in steps] == [False, True]


@pytest.mark.usefixtures("ray_running")
@pytest.mark.parametrize(
    "options",
    [
        {"name": "lm-ma-es", "macros": True, "population": 4, "fitness": "saving"},
        {"name": "ppo", "macros": True, "envs": 4, "batch": 24, "minibatch": 12},
    ],
    ids=lambda options: options["name"],
)
def test_an_agent_starts_as_the_imitation_and_then_trains(options, pool, imitated, splits, tmp_path):
    programs = splits["validation"]
    start = imitated.weights["imitation"]
    agent = begun(options, pool, imitated, splits)
    imitations = [outcome.value for outcome in pool.run([Job(partial(policy.solve, start), p) for p in programs])]
    assert [proposal.sequence for proposal in agent.solve(programs)] == imitations
    before = agent.weights()
    agent.train(splits["train"])
    assert any(not np.array_equal(before[name], array) for name, array in agent.weights().items())
    stored = stored_and_read(options, agent, pool, tmp_path)
    assert [each.sequence for each in stored.solve(programs)] == [each.sequence for each in agent.solve(programs)]
    agent.close()


def test_o4_learns_macros_through_its_cost_model(pool, taught, splits, tmp_path):
    training = {"epochs": 8, "batch": 8, "learning_rate": 0.01, "windows": 1}
    cost = {"name": "o4-cost", "macros": True, "encoder": {"width": 8, "layers": 1}, "window": 16, **training}
    inheritance = handed_on({"name": "o4-tokenizer", "size": 300}, pool, taught, splits)
    inheritance = handed_on(cost, pool, inheritance, splits)
    options = {"name": "o4", "foresight": 1, **training}
    agent = begun(options, pool, inheritance, splits)
    while not agent.finished:
        agent.train([])
    programs = splits["validation"]
    costs = costs_of(pool, programs, stored_and_read(options, agent, pool, tmp_path).solve(programs))
    assert all(np.less(costs, after(pool, programs, CLEANING)))


def test_macros_are_off_by_default_and_refuse_options_that_do_nothing(pool, splits):
    assert not any("macros" in AgentSpec.parse(name).dump() for name in ("lm-ma-es", "es", "ppo", "o4-cost"))
    for options in ({"name": "lm-ma-es", "top_k": 3}, {"name": "ppo", "lstm": 8}):
        with pytest.raises(InputError, match="has no effect with macros"):
            AgentSpec.parse(options | {"macros": True})
    with pytest.raises(InputError, match="builds on imitation"):
        begun({"name": "ppo", "macros": True}, pool, Inheritance(), splits)


@pytest.mark.parametrize("name", ["macros", "lm-ma-es", "ppo", "o4"])
def test_a_shipped_agent_has_its_presets_options_and_beats_oz(name, pool, built_in):
    shipped = find_policy(name)
    assert shipped.spec.dump() in [trial.agent.dump() for trial in read_config("shipped-policies").examples]
    programs = [program for program in built_in if program.suite == "builtin-test"]
    results = confirm(pool, programs, shipped.build(MeteredPool(pool), 0).solve(programs), run=False)
    assert score(results)["R"] > 1.1
