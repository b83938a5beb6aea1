"""The environment and the agents, on the current clang and on GCC."""

import math
import random
from pathlib import Path

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

from builds import ONE_TRY, SOURCES, needs, size_of, words
from commands import passlab, records, refusal
from passlab.agents import storage
from passlab.agents.descent.walk import Walk, descend
from passlab.agents.search.priors import Priors
from passlab.builds.acceptance import symbol_fault
from passlab.builds.choices import RETIRED
from passlab.builds.ir import calls_in, count_instructions
from passlab.builds.liveness import Placement
from passlab.builds.plans import plan
from passlab.compilers.clang.builder import ClangBuilder
from passlab.compilers.clang.installation import CURRENT
from passlab.compilers.features import INSTRUCTIONS
from passlab.compilers.llvm22.installation import VERSION
from passlab.compilers.loading import load_programs
from passlab.compilers.options.builder import Advice, InBuild
from passlab.compilers.toolchains import find_toolchain
from passlab.errors import InputError
from passlab.experiments.configs.trial import TrialConfig
from passlab.experiments.trials.training import ARTIFACTS, Training

REC = str(SOURCES / "rec.c")
HELPFUL = {CURRENT: "codegen:disable-lsr", "gcc": "level:z"}
HARMFUL = {CURRENT: "opt:inline-threshold=-30", "gcc": "flag:no-tree-dce"}


def builder_of(path, pool, toolchain=CURRENT):
    [program] = load_programs([path], pool, toolchain=toolchain)
    return find_toolchain(toolchain).builder(program)


@pytest.mark.parametrize("toolchain", [CURRENT, pytest.param("clang-19", marks=needs("clang-19"))])
def test_features_are_counted_in_the_bitcode_of_any_clang(toolchain, pool):
    builder = builder_of(REC, pool, toolchain)
    assert builder.features(())[INSTRUCTIONS] == count_instructions(builder.optimised_text(())) > 0


@pytest.mark.parametrize("toolchain", [CURRENT, "gcc"])
def test_the_compiler_takes_every_choice_on_offer_and_none_is_retired(toolchain, pool):
    builder = builder_of(REC, pool, toolchain)
    assert len(builder.menu) > 80
    assert not any(map(builder.offers, RETIRED))
    assert not symbol_fault(builder.baseline, builder.image(builder.menu))


def test_a_programs_digest_is_the_one_that_stored_sweeps_have(pool):
    [program] = load_programs([REC], pool, ["-DX", "-I", "inc", "-Wall", "--target=thumbv7m-none-eabi"], CURRENT)
    assert repr(program.options) == (
        f"Compiler(clang='current', version='{VERSION}', arguments=('--target=thumbv7m-none-eabi',), stageable=True)"
    )
    assert program.digest == "c77dcd2d506aef0d4569bad316056e33"


def test_gcc_skips_a_pass_in_one_function_alone(pool):
    builder = builder_of(REC, pool, "gcc")
    plain = builder.function_sizes(())
    everywhere = builder.function_sizes(("skip:tree-loop",))
    changed, *others = (name for name in plain if everywhere[name] != plain[name])
    assert others
    assert builder.function_sizes((f"skip:tree-loop@{changed}",)) == plain | {changed: everywhere[changed]}
    assert not builder.offers(f"skip:tree-objsz1@{changed}")


def test_one_call_site_can_be_inlined_but_never_against_the_source(pool, tmp_path):
    body = "(volatile int *p) {" + "p[1] = p[2] * 7 + p[3] / p[4];" * 20 + "return p[5]; }"
    calls = "".join(f"int {name}(int *p) {{ return big(p) + kept(p + 1); }}\n" for name in "abc")
    (tmp_path / "a.c").write_text(
        f"static int big{body}\n__attribute__((noinline)) static int kept{body.replace('7', '9')}\n{calls}"
    )
    found = calls_in(builder_of(tmp_path / "a.c", pool).optimised_text(("inline:big@a", "inline:kept")))
    assert (set(found["big"]), set(found["kept"])) == ({"b", "c"}, {"a", "b", "c"})


def test_a_function_that_the_linker_would_collect_is_inlined_and_a_dropped_one_gets_no_decision(here):
    body = "(volatile int *p) {" + "p[1] = p[2] * 7 + p[3] / p[4];" * 20 + "return p[5]; }"
    Path("a.c").write_text(f"int once{body}\nint dead{body}\nint top(int *p) {{ return once(p) + p[9]; }}")
    [compile] = plan(words("CLANG -Oz -ffunction-sections -c a.c")).compiles
    in_build = InBuild(compile, compile.build(()).object, Placement(dropped=("dead", "once")))
    builder = ClangBuilder(compile.front_end(), compile, (), in_build)
    walk = descend(Priors(), Walk(random.Random(0), advice=Advice()), math.inf, builder)
    assert "inline:once" in walk.best
    assert builder.function_sizes(walk.best).keys() == {"top"}
    assert not any("dead" in choice for choice in walk.decided)


@pytest.mark.parametrize(
    ("toolchain", "command", "flags"), [(CURRENT, "CLANG -Oz", "-mllvm -disable-lsr"), ("gcc", "gcc -Os", "-Oz")]
)
def test_the_environments_cost_is_the_bytes_that_the_compiler_gives(toolchain, command, flags, pool, here):
    env = gymnasium.make("passlab.envs:passlab/PhaseOrdering-v0", programs=REC, toolchain=toolchain, pool=pool)
    names = find_toolchain(toolchain).agent_defaults("rl")["actions"]
    assert env.action_space.n == len(names)
    observation, first = env.reset(seed=0)
    *_, last = env.step(names.index(HELPFUL[toolchain]))
    assert first["oz"] == first["cost"] == size_of(f"{command} -c {REC}")
    assert first["cost"] != last["cost"] == size_of(f"{command} {flags} -c {REC}")
    assert observation.any()
    check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)


def train(agent, toolchain, pool, iterations):
    programs = load_programs([REC], pool, toolchain=toolchain)
    config = {"agent": agent, "toolchain": toolchain, "train": "a", "budget": {"iterations": iterations}}
    return Training(TrialConfig.parse(config), pool, {"a": programs})


EVOLUTION = {"name": "lm-ma-es", "population": 8, "max_steps": 1, "top_k": 1}
PPO = {"name": "ppo", "envs": 4, "batch": 64, "minibatch": 16, "max_steps": 1, "learning_rate": 1e-2}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "toolchain"), [(EVOLUTION, CURRENT), (EVOLUTION, "gcc"), (PPO, "gcc")], ids=["clang", "gcc", "ppo"]
)
def test_a_policy_learns_which_choice_helps(agent, toolchain, pool, request):
    """The two orders start from the same weights, so a policy that learns nothing picks the wrong choice in one."""
    if agent["name"] == "ppo":
        request.getfixturevalue("ray_running")
    builder = builder_of(REC, pool, toolchain)
    best = builder.cost((HELPFUL[toolchain],))
    assert best < builder.cost(()) <= builder.cost((HARMFUL[toolchain],))
    for actions in ([HELPFUL[toolchain], HARMFUL[toolchain]], [HARMFUL[toolchain], HELPFUL[toolchain]]):
        training = train(agent | {"actions": actions}, toolchain, pool, iterations=6)
        while not training.done:
            history = training.advance().history
        assert history[-1][1]["train/cost"] == best


@pytest.mark.parametrize("toolchain", [CURRENT, "gcc"])
@pytest.mark.parametrize("name", ["descent", "search"])
def test_a_search_beats_the_size_level(name, toolchain, pool):
    [(_, metrics)] = train({"name": name, "budget": ONE_TRY}, toolchain, pool, iterations=1).advance().history
    assert metrics["train/failed"] == 0
    assert metrics["train/cost"] < metrics["train/oz_cost"]


@pytest.mark.slow
def test_the_miner_learns_a_start_that_helps_and_it_is_kept_for_its_toolchain(pool, tmp_path):
    training = train({"name": "choice-miner", "changes": 3, "instructions": [1, 9999]}, CURRENT, pool, iterations=1)
    [(_, metrics)] = training.advance().history
    assert metrics["train/cost"] < metrics["train/oz_cost"]
    training.save(tmp_path)
    weights = tmp_path / ARTIFACTS / storage.WEIGHTS
    refused = refusal(passlab("optimize", REC, "--agent", weights))
    assert f"is a policy for clang-{VERSION}, and cannot be used with llvm-10" in refused
    result, *_ = records(passlab("evaluate", weights, REC, "--toolchain", CURRENT, "--no-baselines", "--json"))
    assert result["cost"] == metrics["train/cost"]


def test_what_belongs_to_one_toolchain_is_refused_by_another():
    for data, message in (
        ({"agent": "o4", "toolchain": CURRENT}, "o4 needs toolchain=llvm-10"),
        ({"agent": "choice-miner"}, "choice-miner needs toolchain=current"),
        ({"agent": {"name": "random", "actions": ["sroa"]}, "toolchain": CURRENT}, "unknown pass 'sroa'"),
        ({"toolchain": "gcc", "reward": "runtime"}, "only reward=size"),
    ):
        with pytest.raises(InputError, match=message):
            TrialConfig.parse(data)
