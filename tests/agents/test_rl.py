import numpy as np
import pytest
import torch

from passlab.agents.registry import AgentSpec
from passlab.agents.rl.network import Network
from passlab.compilers.passes import actions_of
from passlab.envs.synthesis.tasks import FunctionConfig, SortingConfig, TokenConfig
from passlab.errors import InputError
from passlab.sandbox.metered_pool import MeteredPool

pytestmark = pytest.mark.usefixtures("ray_running")
ALGORITHMS = {"ppo": {"minibatch": 64, "value_weight": 1}, "reinforce": {}, "actor-critic": {}}
# One pass in eight helps, and only two steps are allowed.
IDLE = ["barrier", "loweratomic", "attributor", "coro-early", "sancov", "globalsplit", "forceattrs"]
ONE_GOOD_PASS = {"actions": [*IDLE, "sroa"], "max_steps": 2, "mask": False, "log_reward": False}


def build(pool, name, **options):
    options = {"name": name, "envs": 16, "batch": 128, "hidden": [32], "learning_rate": 0.01} | options
    return AgentSpec.parse(ALGORITHMS[name] | options).build(MeteredPool(pool), 0)


@pytest.mark.parametrize("lstm", [0, 8])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_each_learns_to_order_passes(pool, small, name, lstm):
    agent = build(pool, name, lstm=lstm, **ONE_GOOD_PASS)
    returns = [agent.train(small[:1])["return"] for _ in range(15)]
    assert returns[0] < 0.5
    assert returns[-1] > 0.7
    assert agent.solve(small[:1])[0].sequence[:1] == actions_of(["sroa"])


@pytest.mark.parametrize("name", ALGORITHMS)
def test_each_learns_to_sort_three_values(pool, name):
    agent, task, memory = build(pool, name, gamma=1, floor=0.15), SortingConfig(), {}
    while memory.get("episodes", 0) < 1500:
        metrics = agent.practise(task, memory)
    assert memory["cases"] == 6
    assert metrics["time/rllib"] + metrics["time/pool"] + metrics["time/llvm"] == pytest.approx(1)
    assert agent.assess(task, thorough=True).metrics["success"] == 1


def test_an_lstm_learns_to_write_valid_ir(pool):
    agent, task, memory = build(pool, "reinforce", lstm=16, envs=32, gamma=1), TokenConfig(reward="valid"), {}
    assert agent.assess(task, thorough=False).metrics["success"] < 0.3
    for _ in range(15):
        agent.practise(task, memory)
    assert agent.assess(task, thorough=False).metrics["success"] > 0.95
    with pytest.raises(InputError, match="another kind of task"):
        agent.practise(SortingConfig(), {})


def test_training_goes_on_from_a_checkpoint(pool, small):
    first, second = (build(pool, "ppo", **ONE_GOOD_PASS) for _ in range(2))
    for _ in range(15):
        first.train(small[:1])
    state = first.training_state()
    second.load_weights(first.weights())
    second.load_training_state(state)
    assert second.solve(small)[0].sequence == first.solve(small)[0].sequence
    assert second.train(small[:1])["return"] > 0.7
    assert second.training_state()["0/step"] > state["0/step"] > 0


def test_equal_seeds_give_equal_weights(pool, small):
    weights = []
    for _ in range(2):
        (agent := build(pool, "actor-critic", **ONE_GOOD_PASS)).train(small)
        weights.append(agent.weights())
    np.testing.assert_equal(*weights)


def test_the_floor_keeps_every_allowed_action_possible_and_no_other():
    network, observation = Network(4, 3, (8,), 0, masked=True), torch.tensor([[0.5, 1, 1, 0]])
    with torch.no_grad():
        network.policy.bias[0] = 50
        chances = network.logits(network.embed(observation, None)[0], observation, floor=0.15).softmax(-1)
    assert chances[0].tolist() == pytest.approx([0.925, 0.075, 0], abs=1e-6)


def test_reinforce_learns_from_long_episodes_too(pool):
    agent = build(pool, "reinforce", envs=32, batch=64, learning_rate=1e-9)
    agent.practise(TokenConfig(max_steps=30), {})
    episodes = [episode for _ in range(30) for episode in agent._trainer._algorithm.env_runner.sample()]
    assert all(episode.is_done for episode in episodes)
    assert sum(len(episode) == 30 for episode in episodes) > len(episodes) / 20


def test_the_chances_in_the_mask_join_the_policy_but_are_not_seen():
    network = Network(4, 3, (8,), 0, masked=True)
    observations = torch.tensor([[0.5, 1, 1, 0], [0.5, 1, 0.7, 0]])
    with torch.no_grad():
        network.policy.bias[0] = 50
        embeddings = network.embed(observations, None)[0]
        chances = network.logits(embeddings, observations).softmax(-1)
    assert torch.equal(*embeddings)
    assert chances[1].tolist() == pytest.approx([0.7, 0.3, 0], abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", ALGORITHMS)
def test_each_learns_to_write_a_proved_function(pool, tmp_path, name):
    (tmp_path / "f.c").write_text("unsigned f(unsigned x, unsigned y) { return (x | y) - (x & y); }")
    task = FunctionConfig(file=str(tmp_path / "f.c"), function="f", max_instructions=1)
    agent = build(pool, name, gamma=1, floor=0.1)
    memory = {}
    for _ in range(60):
        if agent.practise(task, memory)["return"] > 1:
            break
    assert agent.assess(task, thorough=True).metrics == {"success": 1, "instructions": 1}
