"""Agents, rewards, observations and toolchains from another package, or from a plain file."""

import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from commands import environment, passlab, records, refusal
from manual import ROOT
from passlab import plugin_files
from passlab.agents import storage
from passlab.agents.registry import AgentSpec
from passlab.compilers.setups import SetupConfig
from passlab.errors import InputError, PasslabError
from passlab.experiments.configs.files import parse_config
from passlab.experiments.policies import read_policy
from passlab.experiments.sweeps.submission import packed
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

[passlab.observations]
instcount = fraction:cost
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
        ("agent.observation=instcount", "the observation 'instcount' is defined twice (fraction:cost and passlab)"),
        ("agent=missing.py:Agent", "there is no file missing.py"),
        ("agent={name: es, strategy: CMAES2}", "unknown strategy 'CMAES2'"),
        ("agent={name: rllib, algorithm: A3C}", "unknown algorithm 'A3C'"),
        ("agent={name: reinforce, module: 'torch.nn:Softmax2d'}", "must take the observation space"),
    ],
)
def test_a_faulty_one_is_named_before_ray_starts(site, override, message):
    assert message in refusal(passlab("run", "quickstart", f"train={PROGRAM}", "test=[]", override, PYTHONPATH=site))


ID = "passlab.envs:passlab/PhaseOrdering-v0"
MY_FILE = """
from dataclasses import dataclass

import numpy as np

from passlab.agents.agent import Agent


def task(graph):
    from my_neighbour import PASS

    return graph.walk([graph.actions.number(PASS)]).sequence


class Mine(Agent):
    learns = True

    def solve(self, programs):
        return self.propose(task, programs)

    def weights(self):
        return {"nothing": np.zeros(1)}


def doubled(bitcode, program):
    from passlab.compilers.features import named
    from passlab.compilers.modules import open_module

    return 2 * named(open_module("clang", bitcode).features())["TotalInstsCount"]


@dataclass
class Size:
    size: int = 2

    def __call__(self, graph, state):
        return [state.instructions, len(state.sequence)]


class TooShort(Size):
    def __init__(self):
        super().__init__(3)


NUMBER = 1
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder, with the user's code in `my code/`. What a test imports from there is forgotten after it."""
    (folder := tmp_path / "project" / "my code").mkdir(parents=True)
    (folder / "my-file.py").write_text(MY_FILE)
    (folder / "my_neighbour.py").write_text("PASS = '-sroa'\n")
    (folder / "unrelated.py").write_text("")
    (folder / "broken.py").write_text("import os\nos.nothing\n")
    monkeypatch.chdir(folder.parent)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(plugin_files, "_imported", {})
    return folder.parent


def test_a_file_works_in_sandboxes_that_started_before_it_was_named(project, pool, small):
    file = project / "my code/my-file.py"
    agent = AgentSpec.parse(f"{file}:Mine").build(MeteredPool(pool), 0)
    assert agent.solve(small[:1])[0].sequence == (111,)
    env = gymnasium.make(ID, programs=small[:1], pool=pool, reward=f"{file}:doubled", observation=f"{file}:Size")
    env.reset()
    observation, *_, info = env.step("-sroa")
    assert observation.tolist() == [info["cost"] / 2, 1]
    with pytest.raises(PasslabError, match=r"gave the shape \(2,\), but its size is 3"):
        env.unwrapped.observe(f"{file}:TooShort")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("my code/my-file.py:Mien", "my code/my-file.py: unknown agent 'Mien': did you mean 'Mine'"),
        ("my code/my-file.py:Size", "must be a subclass"),
        ("my code/my-file.py:NUMBER", "must be a class or a function"),
        ("my code/my-file.py", "as in my code/my-file.py:Name"),
        ("my code/my-file.PY:Mine", "in small letters"),
        ("my code/unrelated.py:Mine", "there is none to choose from"),
        ("my code/broken.py:Mine", "AttributeError at line 2 of broken.py"),
        ("no_such.module:Mine", "No module named 'no_such'"),
    ],
)
def test_a_wrong_reference_is_explained(project, name, message):
    with pytest.raises(InputError, match=message):
        AgentSpec.parse(name)


def test_a_toolchain_in_a_file_is_checked_and_used(project, pool):
    with pytest.raises(InputError, match="must be a subclass of Toolchain"):
        SetupConfig.parse({"toolchain": "my code/my-file.py:Size"})
    Path("text.c").write_text("abcabcabcabc" * 9)
    with gymnasium.make(ID, programs="text.c", toolchain=f"{ROOT}/examples/plugin/packer.py:Packer") as env:
        assert env.reset()[1]["cost"] > env.step("runs-6")[4]["cost"]
    spec = AgentSpec.parse("lm-ma-es", f"{ROOT}/examples/plugin/packer.py:Packer")
    storage.save_agent(Path("weights"), spec, spec.build(MeteredPool(pool), 0))
    assert read_policy(Path("weights")).spec == spec


def test_submit_takes_along_the_files_and_what_they_import(project):
    Path("lab").mkdir()
    Path("lab/__init__.py").write_text("")
    Path("lab/costs.py").write_text("from lab.units import ONE\n\ndef one(bitcode, program):\n    return ONE\n")
    Path("lab/units.py").write_text("ONE = 1\n")
    config = parse_config({"agent": "my code/my-file.py:Mine", "reward": "lab.costs:one"}, ())
    assert plugin_files.top_level_paths() == [
        str(project / name) for name in ("lab", "my code/my-file.py", "my code/my_neighbour.py")
    ]
    with packed(config, "name", resume=False) as (_, folder):
        brought = sorted(str(path.relative_to(folder)) for path in folder.rglob("*.py"))
        assert brought == ["lab/__init__.py", "lab/costs.py", "lab/units.py", "my-file.py", "my_neighbour.py"]
        # Ray runs a job in its folder, and puts that on the path.
        shutil.rmtree(project / "my code")
        code = "from passlab.experiments.configs.files import read_config; read_config('config.yaml')"
        subprocess.run(
            [sys.executable, "-P", "-c", code], cwd=folder, env=environment(PYTHONPATH=str(folder)), check=True
        )


@pytest.mark.slow
def test_a_file_trains_on_ray_and_its_weights_work_from_another_folder(project, tmp_path):
    overrides = ["agent=my code/my-file.py:Mine", "reward=my code/my-file.py:doubled", "budget={iterations: 1}"]
    done = passlab("run", "quickstart", f"train={PROGRAM}", "test=[]", *overrides, "--name", "own-file", cwd=project)
    assert done.returncode == 0, done.stderr
    options = ["--agent", "models:/own-file@best", "--budget", 0.1, "--json"]
    [answer] = records(passlab("optimize", PROGRAM, *options, cwd=tmp_path))
    assert answer["instructions"] <= answer["oz"]
