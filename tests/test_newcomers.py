"""What a newcomer gets wrong in a first agent or a first script."""

import gymnasium
import pytest

from passlab.agents import storage
from passlab.agents.registry import AgentSpec
from passlab.errors import InputError
from passlab.experiments.configs.files import read_config
from passlab.experiments.policies import read_policy
from passlab.measure.replay import confirm
from passlab.programs.sources import find_sources
from passlab.sandbox.metered_pool import MeteredPool

ID = "passlab.envs:passlab/PhaseOrdering-v0"
AGENTS = """
from passlab.agents.agent import Agent

def by_name(graph):
    return ["-sroa", "simplifycfg"]

class Names(Agent):
    def solve(self, programs):
        return self.propose(by_name, programs)

class Lambda(Agent):
    def solve(self, programs):
        return self.propose(lambda graph: [111], programs)

class Lists(Agent):
    def solve(self, programs):
        return [[111] for _ in programs]

class Forgetful(Names):
    def train(self, programs):
        return {}
"""


@pytest.fixture(scope="module")
def spec_of(tmp_path_factory):
    path = tmp_path_factory.mktemp("newcomer") / "first_agents.py"
    path.write_text(AGENTS)
    return lambda name: AgentSpec.parse(f"{path}:{name}")


def results_of(spec, pool, programs):
    return confirm(pool, programs, spec.build(MeteredPool(pool), 0).solve(programs), run=False)


def test_a_task_may_name_its_passes(spec_of, pool, small):
    [result] = results_of(spec_of("Names"), pool, small[:1])
    assert result.passes == ["-sroa", "-simplifycfg"]


@pytest.mark.parametrize(("name", "message"), [("Lambda", "top of its module"), ("Lists", "self.propose")])
def test_a_wrong_solve_is_explained(spec_of, pool, small, name, message):
    with pytest.raises(InputError, match=message):
        results_of(spec_of(name), pool, small[:1])


def test_an_agent_with_train_learns_but_without_weights_is_no_policy(spec_of, pool, tmp_path):
    spec = spec_of("Forgetful")
    agent = spec.build(MeteredPool(pool), 0)
    storage.save_agent(tmp_path / "weights", spec, agent)
    assert agent.learns
    with pytest.raises(InputError, match="define its `weights`"):
        read_policy(tmp_path / "weights")


def test_flags_may_be_one_string(tmp_path):
    (tmp_path / "a.c").touch()
    assert find_sources(tmp_path, "-Iinclude -DNAME='a b'")[0].flags == ("-Iinclude", "-DNAME=a b")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: read_config("quickstart", ["agent=[greedy,random]"]), "grid_search"),
        (lambda: read_config("missing.yaml"), "no such file"),
        (lambda: gymnasium.make(ID, benchmark="qsort"), "choose from programs"),
        (lambda: gymnasium.make(ID, observation="Ir"), "did you mean 'ir'"),
    ],
)
def test_the_error_names_the_fix(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
