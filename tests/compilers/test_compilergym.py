"""One contract for both kinds of sandbox, and each against the other."""

import os
from functools import partial

import gymnasium
import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tasks
from commands import alive, wait_until
from passlab.agents.registry import AgentSpec
from passlab.compilers.jobs import Job
from passlab.compilers.passes import PASSES, action_of
from passlab.compilers.setups import SetupConfig
from passlab.errors import InputError, PasslabError
from passlab.measure.replay import confirm
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Sandbox
from passlab.system import confinement

pytestmark = pytest.mark.usefixtures("confined")
KINDS = ("clang", "compilergym")
IR = """
define i32 @main() {
  %slot = alloca i32
  store i32 3, i32* %slot
  %value = load i32, i32* %slot
  %zero = sub i32 %value, 3
  ret i32 %zero
}
"""


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox() as sandbox:
        yield sandbox


def make(pool, programs, **options):
    return gymnasium.make("passlab.envs:passlab/PhaseOrdering-v0", programs=programs, pool=pool, **options)


def service_processes(sandbox):
    return [p for p in psutil.Process(sandbox.pid).children(recursive=True) if p.name().startswith("compiler_gym")]


@pytest.mark.parametrize("kind", KINDS)
def test_counts_text_and_rewards(sandbox, c_program, kind):
    program = c_program(IR, "tiny.ll")
    env = make(sandbox, [program], sandbox=kind, observation="ir")
    text, info = env.reset()
    assert "%slot = alloca i32" in text
    assert (info["instructions"], info["oz"]) == (5, 1)
    text, reward, *_, info = env.step(action_of("mem2reg"))
    assert "%zero = sub i32 3, 3" in text
    assert (reward, info["instructions"]) == (0.75, 2)


def test_an_agent_gets_the_same_results_on_both(sandbox, small):
    results = []
    for kind in KINDS:
        pool = MeteredPool(sandbox, SetupConfig(sandbox=kind).prepare())
        agent = AgentSpec.parse({"name": "lm-ma-es", "population": 4, "top_k": 8, "max_steps": 2}).build(pool, 0)
        fitness = agent.train(small[:1])
        [result] = confirm(pool, small[:1], agent.solve(small[:1]), run=True)
        results.append((fitness, result.cost, result.oz, result.checked))
    assert results[0] == results[1]
    assert results[0][-1] == "ran"


@settings(max_examples=25)
@given(index=st.integers(0, 31), sequence=st.lists(st.integers(0, len(PASSES) - 1), min_size=20, max_size=60))
def test_both_kinds_agree_on_random_sequences(sandbox, built_in, index, sequence):
    setups = [SetupConfig(sandbox=kind).prepare()._replace(exact=True) for kind in KINDS]
    ours, theirs = sandbox.run([Job(partial(tasks.trace, sequence), built_in[index], setup) for setup in setups])
    assert ours.unwrap() == theirs.unwrap()


def test_compilergyms_own_observations_pass_through(sandbox, c_program):
    program = c_program(IR, "tiny.ll")
    graph, _ = make(sandbox, [program], sandbox="compilergym", observation="programl").reset()
    assert {"alloca", "store", "load", "sub", "ret"} <= {text for _, text in graph.nodes(data="text")}
    vectors, _ = make(sandbox, [program], sandbox="compilergym", observation="inst2vec").reset()
    assert vectors.shape[1] == 200
    assert np.abs(vectors).sum() > 0
    with pytest.raises(InputError, match="needs sandbox='compilergym'"):
        make(sandbox, [program], observation="programl")


def test_the_service_is_cut_off_from_the_network_and_dies_with_the_sandbox(small):
    with Sandbox() as sandbox:
        job = Job(partial(tasks.trace, [111]), small[0], SetupConfig(sandbox="compilergym").prepare())
        expected = sandbox.run([job])[0].unwrap()
        [service] = service_processes(sandbox)
        assert os.readlink(f"/proc/{service.pid}/ns/net") != os.readlink("/proc/self/ns/net")  # noqa: PTH115
        with open(f"/proc/{service.pid}/net/dev") as devices:  # noqa: PTH123
            names = {line.split(":")[0].strip() for line in devices.readlines()[2:]}
        assert not {name for name in names if name.startswith(("eth", "en", "wl", "veth"))}

        service.kill()
        wait_until(lambda: not alive([service]))
        longer = job._replace(task=partial(tasks.trace, [111, 53]))
        assert sandbox.run([longer])[0].unwrap()[1][:1] == expected[1]
        family = psutil.Process(sandbox.pid).children(recursive=True)
    wait_until(lambda: not alive(family), 10)


def test_it_is_refused_where_it_cannot_be_confined(monkeypatch):
    monkeypatch.setattr(confinement, "_find_bwrap", lambda: ("bwrap", "No permissions"))
    with pytest.raises(PasslabError, match=r"Use sandbox=clang.*No permissions"):
        SetupConfig(sandbox="compilergym").prepare()


def test_the_systems_bubblewrap_is_used_where_only_it_is_allowed(monkeypatch, tmp_path):
    pinned = confinement.BUBBLEWRAP.ensure() / "bin" / "bwrap"
    (tmp_path / "bwrap").symlink_to(pinned)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    real = confinement._refusal
    monkeypatch.setattr(
        confinement, "_refusal", lambda path: "Permission denied" if path == str(pinned) else real(path)
    )
    assert confinement._find_bwrap.__wrapped__() == (str(tmp_path / "bwrap"), "")
