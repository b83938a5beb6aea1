import numpy as np
import pytest
import torch

from manual import ROOT
from passlab.agents.network import Network
from passlab.agents.registry import AgentSpec
from passlab.agents.rl import graph_store, stock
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
    agent = build(pool, name, gamma=1, entropy=0.1, batch=512)
    memory = {}
    for _ in range(60):
        agent.practise(task, memory)
        if agent.assess(task, thorough=False).metrics["success"]:
            break
    assert agent.assess(task, thorough=True).metrics == {"success": 1, "instructions": 1}


GRAPH_MODULE = f"{ROOT}/examples/graph_policy.py:GraphEncoder"
MODULES = """
import torch
from torch import nn


class Narrow(nn.Linear):
    def __init__(self, space):
        super().__init__(space.shape[0], 5)


class WrongInput(nn.Linear):
    def __init__(self, space):
        super().__init__(7, 5)


class Flat(Narrow):
    def forward(self, observations):
        return super().forward(observations)[:, 0]


class NoSpace(nn.Module):
    def __init__(self):
        super().__init__()


class EachNode(nn.Identity):
    def forward(self, graphs):
        return graphs.nodes.float()


def function(space):
    pass
"""


@pytest.fixture
def modules(tmp_path):
    (tmp_path / "nets.py").write_text(MODULES)
    return tmp_path / "nets.py"


def stock_agent(pool, algorithm, **options):
    options = {"name": "rllib", "algorithm": algorithm, "envs": 8, "batch": 64, "hidden": [16]} | options
    spec = AgentSpec.parse(ONE_GOOD_PASS | options)
    spec.config.check_resources()
    return spec.build(MeteredPool(pool), 0)


def test_the_listed_algorithms_are_rllibs():
    from ray.rllib.algorithms.registry import ALGORITHMS

    assert sorted(stock.ALGORITHMS + stock.OFFLINE_ALGORITHMS) == sorted(ALGORITHMS)


REPLAY = {"num_steps_sampled_before_learning_starts": 16}
ASYNCHRONOUS = {"train_batch_size_per_learner": 64}
QUICK_OPTIONS = {
    "APPO": ASYNCHRONOUS,
    "DQN": REPLAY,
    "DreamerV3": {"model_size": "nano", "batch_size_B": 2, "batch_length_T": 4, "horizon_H": 2, "training_ratio": 1},
    "IMPALA": ASYNCHRONOUS,
    "PPO": {"num_epochs": 1},
    "SAC": REPLAY | {"train_batch_size_per_learner": 16},
}


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", stock.ALGORITHMS)
def test_each_of_rllibs_algorithms_trains_and_goes_on_from_a_checkpoint(pool, small, modules, algorithm):
    module = f"{modules}:Narrow" if algorithm in ("APPO", "SAC") else None
    first, second = (stock_agent(pool, algorithm, module=module, options=QUICK_OPTIONS[algorithm]) for _ in range(2))
    first.train(small[:1])
    before = first.weights()
    while all(np.array_equal(before[name], array) for name, array in first.weights().items()):
        assert first.train(small[:1])["steps"] >= 64
    first.close()
    second.load_weights(first.weights())
    second.load_training_state(first.training_state())
    assert second.solve(small[:1])[0].sequence == first.solve(small[:1])[0].sequence
    second.train(small[:1])
    second.close()
    assert second.training_state()["steps"] > first.training_state()["steps"] > 0


@pytest.mark.slow
def test_dqn_learns_through_a_graph_network_whose_graphs_are_built_again(pool, c_program, monkeypatch):
    monkeypatch.setattr(graph_store, "_CACHE_BYTES", 1)
    program = c_program("int f(int x) { int y = x + 1; return y * x; }")
    options = REPLAY | {"epsilon": [[0, 1], [400, 0.2]], "lr": 0.003, "target_network_update_freq": 32}
    agent = stock_agent(pool, "DQN", module=GRAPH_MODULE, observation="graph", options=options)
    first, *_, last = (agent.train([program])["return"] for _ in range(10))
    assert first < 0.6
    assert last > 0.7
    assert agent.solve([program])[0].sequence == actions_of(["sroa"])


def test_ppo_trains_the_users_graph_network(pool, c_program):
    program = c_program("int f(int x) { int y = x + 1; return y * x; }")
    agent = build(pool, "ppo", module=GRAPH_MODULE, observation="graph", lstm=4, **ONE_GOOD_PASS)
    assert agent.train([program])["return"] < 0.6
    before = agent.weights()["user_module.module.embed.weight"]
    assert [agent.train([program])["return"] for _ in range(8)][-1] > 0.8
    assert not np.array_equal(agent.weights()["user_module.module.embed.weight"], before)
    assert agent.solve([program])[0].sequence == actions_of(["sroa"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithm": "DQM"}, "unknown algorithm 'DQM': did you mean 'DQN'"),
        ({"algorithm": "BC"}, "recorded data"),
        ({"algorithm": "DQN", "options": {"n_steps": 2}}, "did you mean 'n_step'"),
        ({"options": {"entropy_coeff": -1.0}}, "RLlib refuses"),
        ({"observation": "graph"}, "or graph with your own `module`"),
        ({"module": "Narow"}, "did you mean 'Narrow'"),
        ({"module": "WrongInput"}, r"fails on a tensor of shape \(3, 118\): RuntimeError"),
        ({"module": "Flat"}, r"must give the shape \(3, features\), not the shape \(3,\)"),
        ({"module": "NoSpace"}, "must take the observation space"),
        ({"module": "function"}, "subclass of torch.nn.Module"),
        ({"module": "EachNode", "observation": "graph"}, r"for 3 graphs .* not the shape \(9, 4\)"),
    ],
)
def test_what_cannot_train_is_refused_in_a_line(modules, options, message):
    module = {"module": f"{modules}:{options['module']}"} if "module" in options else {}
    with pytest.raises(InputError, match=message) as refusal:
        AgentSpec.parse({"name": "rllib"} | options | module).config.check_resources()
    assert "\n" not in str(refusal.value)
