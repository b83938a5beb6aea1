"""The toolchain `decisions`: its labels, and the agents that train on it for the launcher."""

import numpy as np
import pytest

from builds import SOURCES, succeed
from passlab.agents import storage
from passlab.agents.agent import Inheritance
from passlab.agents.registry import AgentSpec
from passlab.builds.policy.network import ACTIONS, read_policy
from passlab.compilers.decisions.attribution import bytes_by_function
from passlab.compilers.decisions.subject import Subject
from passlab.compilers.decisions.toolchain import compile_for
from passlab.compilers.loading import load_programs
from passlab.compilers.setups import SetupConfig
from passlab.measure.replay import confirm
from passlab.sandbox.metered_pool import MeteredPool

LABELS = SetupConfig.parse({"toolchain": "decisions", "sandbox": "labels"}).setup


@pytest.fixture(scope="module")
def programs(pool):
    return load_programs([SOURCES / "ledger.cpp", "builtin-test/siphash_mac"], pool, toolchain="decisions")


def subject_of(program):
    return Subject(program, compile_for(program.options))


def trained(options, pool, programs, inheritance=None, iterations=1):
    spec = AgentSpec.parse(options, "decisions")
    agent = spec.build(MeteredPool(pool, LABELS), 0)
    agent.begin(inheritance or Inheritance(), {"train": programs})
    for _ in range(iterations):
        agent.train(programs)
    return spec, agent


def assert_the_launcher_agrees(spec, agent, program, path):
    storage.save_agent(path, spec, agent)
    policy = read_policy(str(path))
    expected = [int(policy.score(decision.features) > 0) for decision in subject_of(program).decisions]
    [proposal] = agent.solve([program])
    assert list(proposal.sequence) == expected
    assert set(expected) == {0, 1}


def test_a_label_from_a_batch_is_what_the_decision_does_alone(programs):
    subject = subject_of(programs[1])
    frames = [choice for choice in subject.labels if choice.startswith("frame:")]
    start = subject.build((), "-ffunction-sections").size
    alone = [subject.build((choice,), "-ffunction-sections").size - start for choice in frames]
    assert min(alone) < 0
    # The last entry of the unwind tables is padded to eight bytes.
    assert [subject.labels[choice] for choice in frames] == pytest.approx(alone, abs=4)


def test_the_bytes_of_an_inline_function_count_for_less_than_its_callers(programs):
    subject = subject_of(programs[0])
    choice = "inline:_ZN7Account7depositEl"
    assert subject.build((choice,)).size - subject.size("start") < subject.labels[choice] < 0


def test_bitcode_keeps_its_target_and_thumb_is_not_charged_for_what_the_linker_drops(pool, tmp_path):
    path = tmp_path / "ledger.bc"
    front_end = "-fno-exceptions -Oz -c -emit-llvm -Xclang -disable-llvm-passes"
    succeed(f"CLANG --target=thumbv7m-none-eabi {front_end} '{SOURCES}/ledger.cpp' -o '{path}'")
    [program] = load_programs([path], pool, toolchain="decisions")
    assert compile_for(program.options).target.startswith("thumbv7m")
    subject = subject_of(program)
    image = subject.build((), "-ffunction-sections")
    assert bytes_by_function(image) == image.functions
    assert subject.size("start") == subject.build(()).size - 8 * len(image.functions)


@pytest.mark.slow
def test_a_policy_trained_through_the_cost_model_beats_the_start(programs, pool, tmp_path):
    _, cost_model = trained({"name": "o4-decision-cost", "epochs": 80}, pool, programs, iterations=80)
    assert cost_model.assess(True)["train/share_of_best"] > 0.8
    inheritance = Inheritance({"o4-decision-cost": cost_model.weights()})
    spec, agent = trained({"name": "o4-decisions", "epochs": 80}, pool, programs, inheritance, iterations=80)
    for result in confirm(agent.pool, programs, agent.solve(programs), run=False):
        assert result.cost < result.other_baselines["the start options"]
    assert_the_launcher_agrees(spec, agent, programs[0], tmp_path / "weights")


@pytest.mark.slow
def test_the_launcher_decides_as_an_evolved_policy_does(programs, pool, tmp_path):
    spec, agent = trained({"name": "lm-ma-es", "max_steps": 30}, pool, programs)
    # One generation leaves every answer the same, which would show little.
    rng = np.random.default_rng(0)
    agent.load_weights({name: rng.standard_normal(each.shape, np.float32) for name, each in agent.weights().items()})
    assert_the_launcher_agrees(spec, agent, programs[1], tmp_path / "weights")


@pytest.mark.slow
def test_the_launcher_scores_as_the_network_of_ppo_does(programs, pool, tmp_path):
    import torch

    spec = AgentSpec.parse({"name": "ppo", "hidden": [8, 8]}, "decisions")
    agent = spec.build(MeteredPool(pool, LABELS), 0)
    envs = agent._phase_ordering([programs[:1]])
    network = agent._policy_for(envs)
    # A new network scores both actions nearly alike, which would leave only rounding errors to compare.
    generator = torch.Generator().manual_seed(0)
    for parameter in network.parameters():
        parameter.data.normal_(generator=generator)
    agent.load_weights({name: tensor.numpy() for name, tensor in network.state_dict().items()})
    storage.save_agent(tmp_path / "weights", spec, agent)
    observations = torch.from_numpy(np.asarray(envs.reset(seed=0)[0]))
    logits = network.logits(network.embed(observations, None)[0], observations)[0].tolist()
    expected = logits[ACTIONS.index("switch")] - logits[ACTIONS.index("leave")]
    score = read_policy(str(tmp_path / "weights")).score(subject_of(programs[0]).decisions[0].features)
    assert abs(expected) > 0.1
    assert score == pytest.approx(expected, abs=1e-3)
