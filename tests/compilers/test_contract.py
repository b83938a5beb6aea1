"""One contract for every toolchain, the example's included."""

import os
import subprocess
import sys
from functools import partial
from itertools import cycle, islice

import pytest

import tasks
from commands import environment, passlab, records
from manual import ROOT
from passlab.agents.registry import AgentSpec
from passlab.compilers.actions import ActionTable
from passlab.compilers.features import INSTRUCTIONS, SIZE
from passlab.compilers.jobs import Job
from passlab.compilers.loading import load_programs
from passlab.compilers.setups import SetupConfig
from passlab.compilers.toolchains import TOOLCHAINS
from passlab.errors import InputError
from passlab.experiments.configs.trial import TrialConfig
from passlab.measure.replay import confirm
from passlab.sandbox.metered_pool import MeteredPool

PROGRAM = "builtin-test/siphash_mac"
SETUPS = [{"toolchain": name} for name in TOOLCHAINS.names] + [{"sandbox": "compilergym"}]


@pytest.fixture(scope="module", params=SETUPS, ids=lambda setup: next(iter(setup.values())))
def config(request):
    return SetupConfig.parse(request.param)


@pytest.fixture(scope="module")
def program(config, pool):
    config.prepare()
    return load_programs([PROGRAM], pool, toolchain=config.toolchain)[0]


def test_contract_actions_have_names_and_numbers(config):
    table = config.find_toolchain().actions
    assert table.numbers_of(table.names) == tuple(range(len(table)))
    assert table.names_of(range(len(table))) == list(table.names)
    with pytest.raises(InputError):
        table.number("no-such-action")


def test_contract_a_graph_gives_what_a_build_from_scratch_gives(config, program, pool):
    choices = AgentSpec.parse("lm-ma-es", config.toolchain).config.choices
    sequence = tuple(islice(cycle(choices[::-4]), 8))
    [outcome] = pool.run([Job(partial(tasks.walked_and_rebuilt, sequence), program, config.setup)])
    facts = outcome.unwrap()
    assert facts["walked"] == facts["again"] == facts["rebuilt"] != facts["first"]
    assert facts["baseline"] > 0
    assert facts["features"].shape == (SIZE,)
    assert facts["features"][INSTRUCTIONS] == facts["instructions"] > 0
    assert facts["artifact"]


def test_contract_equal_trials_are_charged_alike(config, program, pool):
    spec = AgentSpec.parse({"name": "random", "episodes": 1, "max_steps": 4}, config.toolchain)
    trials = [MeteredPool(pool, config.setup) for _ in range(2)]
    first, second = (spec.build(trial, 3).solve([program]) for trial in trials)
    assert first[0].sequence == second[0].sequence
    assert trials[0].passes == trials[1].passes > 0
    [result] = confirm(trials[0], [program], first, run=False)
    assert (result.checked, result.toolchain) == ("verified", config.find_toolchain().label)


@pytest.fixture
def site(tmp_path):
    """A folder that makes the example toolchain look installed."""
    (info := tmp_path / "packer-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: packer\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[passlab.toolchains]\npacker = packer:Packer\n")
    return os.pathsep.join([str(tmp_path), str(ROOT / "examples/plugin")])


def test_the_example_toolchain_is_short_and_passes_the_same_tests(site):
    assert len((ROOT / "examples/plugin/packer.py").read_text().splitlines()) < 100
    command = [sys.executable, "-m", "pytest", __file__, "-k", "test_contract_ and packer"]
    done = subprocess.run(command, env=environment(PYTHONPATH=site), capture_output=True, text=True, check=False)
    assert "3 passed" in done.stdout, done.stdout


@pytest.mark.slow
def test_agents_beat_the_example_toolchains_baseline_unchanged(site):
    agents = (
        "agent={grid_search: [lm-ma-es, {name: ppo, envs: 2, batch: 128, minibatch: 64}, {name: search, budget: 1}]}"
    )
    options = "toolchain=packer", f"train={PROGRAM}", "test=[]", "budget={iterations: 1}"
    trials = records(passlab("run", "quickstart", agents, *options, "--json", PYTHONPATH=site))
    assert [trial["metrics"]["train/M"] > 0 for trial in trials] == [True] * 3


def test_an_unlisted_action_has_the_same_number_everywhere():
    table = ActionTable(("a", "b"), accepts=lambda name: name.startswith("inline:"))
    number = table.number("inline:größe@main")
    assert number > 255
    assert ActionTable(("a", "b")).name(number) == "inline:größe@main"


def test_a_config_is_checked_with_its_toolchain_known():
    config = TrialConfig.parse({"toolchain": "current", "agent": {"name": "lm-ma-es", "top_k": 40}})
    assert (config.agent.config.top_k, config.reward) == (40, "size")
    with pytest.raises(InputError, match="top_k is 40, but there are only 31 actions"):
        TrialConfig.parse({"agent": {"name": "lm-ma-es", "top_k": 40}})
