"""The environment and the agents, on the current clang."""

import subprocess
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import tasks
from commands import passlab, records, refusal
from passlab.agents import storage
from passlab.agents.descent.functions import calls_in
from passlab.builds.elf import read_image
from passlab.compilers.clang.builder import Builder
from passlab.compilers.clang.choices import CHOICES, toggled, with_choice
from passlab.compilers.clang.installation import CURRENT, VERSION, path_of
from passlab.compilers.clang.text_features import count_features
from passlab.compilers.jobs import Job
from passlab.compilers.loading import load_programs
from passlab.compilers.passes import actions_of
from passlab.errors import InputError
from passlab.experiments.configs.trial import TrialConfig
from passlab.experiments.trials.training import ARTIFACTS, Training
from passlab.programs.sources import find_sources

NAME = "builtin-test/dinic_flow"


@pytest.fixture(scope="module")
def program(pool):
    return load_programs([NAME], pool, toolchain=CURRENT)[0]


@pytest.mark.parametrize("passes", [[], ["sroa", "instcombine", "simplifycfg", "loop-rotate", "gvn"]])
def test_features_from_text_are_those_of_llvm_10s_counter(pool, built_in, passes):
    for outcome in pool.run([Job(partial(tasks.text_and_features, actions_of(passes)), p) for p in built_in]):
        text, features = outcome.unwrap()
        np.testing.assert_equal(count_features(text), features)


def test_the_pinned_clang_takes_every_choice(program):
    builder = Builder(program.ir, program.options)
    assert all(
        choice.startswith(("codegen:arm", "codegen:riscv", "codegen:ifcvt", "codegen:disable-post-ra"))
        for choice in CHOICES
        if not builder.offers(choice)
    )
    assert read_image(builder.object(tuple(filter(builder.offers, CHOICES)))).can_replace(builder.baseline)


def test_a_later_value_replaces_an_earlier_and_passes_keep_their_order():
    choices = ()
    for choice in ("pass:z", "opt:x=1", "pass:a", "inline:f", "opt:x=2", "noinline:f"):
        choices = with_choice(choices, choice)
    assert choices == ("noinline:f", "opt:x=2", "pass:z", "pass:a")
    assert toggled(choices, "opt:x=2") == ("noinline:f", "pass:z", "pass:a")


def test_one_call_site_can_be_inlined_but_never_against_the_source(pool, tmp_path):
    body = "(volatile int *p) {" + "p[1] = p[2] * 7 + p[3] / p[4];" * 20 + "return p[5]; }"
    calls = "".join(f"int {name}(int *p) {{ return big(p) + kept(p + 1); }}\n" for name in "abc")
    (tmp_path / "a.c").write_text(
        f"static int big{body}\n__attribute__((noinline)) static int kept{body.replace('7', '9')}\n{calls}"
    )
    [program] = load_programs([tmp_path / "a.c"], pool, toolchain=CURRENT)
    found = calls_in(Builder(program.ir, program.options).text(("inline:big@a", "inline:kept")))
    assert (set(found["big"]), set(found["kept"])) == ({"b", "c"}, {"a", "b", "c"})


def test_the_environments_cost_is_the_bytes_that_clang_gives(pool, tmp_path):
    env = gymnasium.make("passlab.envs:passlab/PhaseOrdering-v0", programs=NAME, toolchain=CURRENT, pool=pool)
    assert env.action_space.n == len(CHOICES)
    _, first = env.reset(seed=0)
    *_, last = env.step(CHOICES.index("codegen:disable-machine-licm"))
    for info, flags in ((first, []), (last, ["-mllvm", "-disable-machine-licm"])):
        source = find_sources([NAME])[0].path
        subprocess.run([path_of(CURRENT), "-Oz", "-c", source, *flags, "-o", tmp_path / "a.o"], check=True)
        assert info["cost"] == read_image((tmp_path / "a.o").read_bytes()).size
    assert first["oz"] == first["cost"] != last["cost"]
    check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)


@pytest.mark.parametrize(
    "agent",
    [
        {"name": "lm-ma-es", "population": 4, "max_steps": 1},
        {"name": "ppo", "envs": 2, "batch": 8, "minibatch": 8, "max_steps": 3},
        {"name": "search", "budget": 1},
    ],
    ids=lambda agent: agent["name"],
)
def test_agents_run_on_it_by_changing_the_config(agent, pool, program, tmp_path, request):
    if agent["name"] == "ppo":
        request.getfixturevalue("ray_running")
    config = TrialConfig.parse({"agent": agent, "toolchain": CURRENT, "train": "a", "budget": {"iterations": 1}})
    training = Training(config, pool, {"a": [program]})
    [(_, metrics)] = training.advance().history
    assert metrics["train/failed"] == 0
    assert metrics["train/cost"] <= metrics["train/oz_cost"] - (agent["name"] == "search")
    training.save(tmp_path)
    weights = tmp_path / ARTIFACTS / storage.WEIGHTS
    assert f"clang-{VERSION}" in (tmp_path / ARTIFACTS / "train.json").read_text()
    assert f"is a policy for clang-{VERSION}, and cannot be used with llvm-10" in refusal(
        passlab("optimize", NAME, "--agent", weights)
    )
    if agent["name"] == "lm-ma-es":
        [result, _, _] = records(passlab("evaluate", weights, NAME, "--toolchain", CURRENT, "--no-baselines", "--json"))
        assert result["cost"] == metrics["train/cost"]


def test_what_belongs_to_one_toolchain_is_refused_by_the_other():
    assert "ships no trained ppo agent for toolchain=current" in refusal(
        passlab("evaluate", "ppo", NAME, "--toolchain", CURRENT)
    )
    for data, message in (
        ({"agent": "o4", "toolchain": CURRENT}, "o4 needs toolchain=llvm-10"),
        ({"agent": "choice-miner"}, "choice-miner needs toolchain=current"),
        ({"agent": {"name": "random", "actions": ["sroa"]}, "toolchain": CURRENT}, "unknown pass 'sroa'"),
        ({"toolchain": CURRENT, "reward": "runtime"}, "only reward=size"),
    ):
        with pytest.raises(InputError, match=message):
            TrialConfig.parse(data)
