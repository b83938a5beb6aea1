"""Agents and rewards from another package."""

import shutil

import numpy as np
import pytest

from commands import passlab, records, refusal
from manual import ROOT
from passlab.agents import storage
from passlab.measure.replay import confirm
from passlab.measure.scores import score
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Sandbox

PROGRAM = "builtin-test/lru_cache"
POINTS = """
[passlab.agents]
cross-entropy = cross_entropy:CrossEntropy
misspelt = cross_entropy:Crossentropy
config = cross_entropy:CrossEntropyConfig
ppo = cross_entropy:CrossEntropy

[passlab.rewards]
memory = memory_cost:memory_cost
fraction = fraction:cost
"""


@pytest.fixture
def site(tmp_path):
    folder = shutil.copytree(ROOT / "examples/plugin", tmp_path / "site")
    (folder / "fraction.py").write_text("def cost(bitcode, program):\n    return 0.5\n")
    (info := folder / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text(POINTS)
    return str(folder)


def test_the_example_learns_resumes_and_is_applied_from_its_weights(site, small, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(site)
    from cross_entropy import CrossEntropy, CrossEntropyConfig

    with Sandbox() as sandbox:
        config = CrossEntropyConfig(length=6)
        agent, resumed = (CrossEntropy(config, MeteredPool(sandbox), 0) for _ in range(2))
        first, *_, last = (agent.train(small[:1])["share_of_oz"] for _ in range(10))
        resumed.load_weights(agent.weights())
        assert resumed.train(small[:1]) == agent.train(small[:1])
        np.testing.assert_equal(resumed.weights(), agent.weights())
        assert last < 0.8 * first
        assert score(confirm(sandbox, small[1:], agent.solve(small[1:]), run=False))["R"] > 0.9
    facts = {"agent": {"name": "cross-entropy", "length": 6}, "reward": "memory"}
    storage.save(weights := tmp_path / "weights", agent.weights(), facts)
    done = passlab("optimize", PROGRAM, "--agent", weights, "--budget", 0.1, PYTHONPATH=site)
    assert (done.returncode, "was trained for --reward memory" in done.stderr) == (0, True)


def test_a_reward_sets_the_cost(site, tmp_path):
    (path := tmp_path / "a.ll").write_text("define i32 @f(i32* %p) {\n  %x = load i32, i32* %p\n  ret i32 %x\n}\n")
    [answer] = records(passlab("optimize", path, "--reward", "memory", "--budget", 0.1, "--json", PYTHONPATH=site))
    assert (answer["instructions"], answer["cost"]) == (2, 5)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("agent=misspelt", "cannot load the agent 'misspelt' from cross_entropy:Crossentropy"),
        ("agent=config", "must be a subclass"),
        ("agent=ppo", "'ppo' is defined twice"),
        ("reward=fraction", "gave 0.5: a cost is a whole number"),
    ],
)
def test_a_faulty_one_is_named_before_ray_starts(site, override, message):
    assert message in refusal(passlab("run", "quickstart", f"train={PROGRAM}", "test=[]", override, PYTHONPATH=site))
