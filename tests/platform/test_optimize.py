"""`passlab optimize` and `passlab evaluate`."""

import json
import os
import signal
import subprocess

import pytest

from commands import alive, descendants, passlab, records, refusal, start, wait_until
from passlab.agents import storage
from passlab.api import optimize
from passlab.compilers.llvm10 import installation
from passlab.compilers.loading import load_programs
from passlab.compilers.passes import actions_of
from passlab.compilers.toolchains import find_toolchain
from passlab.experiments.scoring import leaderboard
from passlab.experiments.scoring.statistics import interval
from passlab.measure.replay import Proposal, confirm
from passlab.programs.sources import find_sources
from passlab.tracking.runs import Run
from passlab.tracking.store import connect

PROGRAM = "builtin-test/keccak_sponge"
TIGHT = "define i32 @f(i32 %x) {\n  %y = mul i32 %x, %x\n  ret i32 %y\n}\n"


def test_the_answer_replays_and_its_module_runs(pool, tmp_path, confined):
    [source] = find_sources([PROGRAM])
    [answer] = records(passlab("optimize", source.path, "--budget", 0.5, "-o", tmp_path / "out", "--json"))
    assert answer["instructions"] < answer["oz"] < answer["unoptimized"]
    assert (answer["checked"], answer["minimal"], answer["beats_oz"]) == ("ran", True, True)
    assert answer["object_bytes"] > answer["instructions"]
    module = tmp_path / "out/keccak_sponge.optimized.bc"
    assert answer["output"] == str(module)
    assert module.with_suffix(".passes").read_text().split() == answer["passes"]
    original, optimized = load_programs([source.path, module], pool)
    [replayed] = confirm(pool, [original], [Proposal(actions_of(answer["passes"]))], run=False)
    assert replayed.cost == optimized.instructions == answer["instructions"]
    subprocess.run([*installation.link_command(), "-fPIC", module, "-o", tmp_path / "program"], check=True)
    assert subprocess.run([tmp_path / "program"], capture_output=True, check=False).returncode == 0


def test_a_folder_with_an_unbeatable_program_a_broken_one_and_clashing_names(tmp_path):
    (folder := tmp_path / "[my] programs").mkdir()
    (folder / "a.ll").write_text(TIGHT)
    (folder / "a.c").write_text("int f(int x) { return x; }")
    (folder / "bad.c").write_text("int (")
    done = passlab("optimize", folder, "--budget", 0.1, "-o", folder)
    assert done.returncode == 1
    assert f"{folder}/a.ll: nothing beat -Oz, so the module written is that of -Oz" in done.stdout
    assert "bad.c:1:" in done.stderr
    assert "nan" not in done.stdout.split()
    assert [(folder / f"{name}.optimized.passes").read_text() for name in ("a.c", "a.ll")] == ["-Oz\n"] * 2
    assert (folder / "a.ll").read_text() == TIGHT


def test_ctrl_c_gives_the_best_so_far():
    with start("optimize", PROGRAM, "--budget", 1000, "--json") as process:
        wait_until(lambda: sum(sum(child.cpu_times()[:2]) for child in alive(descendants(process))) > 3)
        family = descendants(process)
        os.killpg(process.pid, signal.SIGINT)
        answer = json.loads(process.communicate()[0])
    assert (process.returncode, alive(family)) == (0, [])
    assert answer["instructions"] < answer["oz"]
    assert answer["cpu_seconds"] < 1000


@pytest.mark.parametrize("no_exceptions", [False, True])
def test_exception_handlers_survive_unless_the_user_says_that_nothing_throws(tmp_path, no_exceptions):
    (tmp_path / "a.cpp").write_text("void g(); int f() { try { g(); } catch (...) { return 1; } return 0; }")
    [answer] = optimize(tmp_path / "a.cpp", budget=0.5, no_exceptions=no_exceptions)
    text = subprocess.run([installation.tool("llvm-dis")], input=answer.bitcode, capture_output=True, check=True).stdout
    assert (b"invoke void" in text) != no_exceptions


def test_size_as_the_reward():
    [answer] = optimize("builtin-test/lru_cache", budget=0.5, reward="size")
    assert (answer.cost, answer.oz) == (answer.object_bytes, answer.oz_object_bytes)
    assert answer.instructions < answer.cost < answer.unoptimized


@pytest.mark.parametrize("name", ["lm-ma-es", "ppo", "greedy"])
def test_a_built_in_agent_guides_it(name):
    [answer] = optimize(PROGRAM, budget=0.5, agent=name)
    assert answer.ratio > 0.97


def test_a_run_or_a_registered_model_guides_it(tmp_path):
    (tmp_path / storage.WEIGHTS).write_bytes(storage.shipped("lm-ma-es").read_bytes())
    run, empty = (Run.open(connect(), key, key) for key in ("guide", "empty"))
    run.attach(tmp_path)
    run.client.create_registered_model("policy")
    version = run.client.create_model_version("policy", f"runs:/{run.id}", run.id).version
    run.client.set_registered_model_alias("policy", "best", version)
    names = ["lm-ma-es", run.id[:8], f"runs:/{run.id}", "models:/policy@best", f"models:/policy/{version}"]
    assert len({optimize(PROGRAM, budget=1e-6, agent=name)[0].cost for name in names}) == 1
    assert "has no weights.safetensors" in refusal(passlab("optimize", PROGRAM, "--agent", empty.id))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["optimize", PROGRAM, "--budget", "0"], "greater than 0"),
        (["optimize", PROGRAM, "--budget", "nan"], "finite"),
        (["optimize", PROGRAM, "--agent", "pp"], "unknown agent 'pp'"),
        (["optimize", PROGRAM, "--agent", "reinforce"], "ships no trained reinforce"),
        (["optimize", PROGRAM, "-o", "/dev/null/x"], "cannot write"),
        (["optimize", "nothing.c"], "no such file"),
        (["evaluate", "lm-ma-es", PROGRAM, "--budget", "1"], "takes no budget"),
    ],
)
def test_bad_input(arguments, message):
    assert message in refusal(passlab(*arguments))


def test_evaluate_scores_suites_counts_failures_and_records_it_all(tmp_path):
    (folder := tmp_path / "mine").mkdir()
    (folder / "tight.ll").write_text(TIGHT)
    (folder / "bad.c").write_text("int (")
    done = passlab("evaluate", "search", PROGRAM, folder, "--budget", 0.2, "--seeds", 2, "-o", tmp_path, "--json")
    lines = records(done, status=1)
    programs = [line for line in lines if line["kind"] == "program"]
    suites = {(line["agent"], line["suite"]): line for line in lines if line["kind"] == "suite"}
    assert [program["checked"] == "failed" for program in programs] == [False, False, True]
    assert [agent for agent, suite in suites if suite == "all"] == ["search", "random", "greedy"]
    overall = suites["search", "all"]
    assert (overall["programs"], overall["failed"]) == (3, 1)
    assert overall["M"] == pytest.approx((suites["search", "builtin-test"]["M"] + suites["search", "mine"]["M"]) / 2)
    assert overall["R_interval"][0] <= overall["R"] <= overall["R_interval"][1]
    assert "bad.c failed" in done.stderr
    assert len(leaderboard.read(tmp_path / "results.csv", find_toolchain())) == 6
    run = connect().get_run(overall["run_id"])
    assert (run.info.status, run.data.metrics["test/R"]) == ("FINISHED", overall["R"])
    assert {"suite/mine/M", "greedy/R", "test/passes_run"} <= run.data.metrics.keys()
    assert "score_against_budget.png" in {info.path for info in connect().list_artifacts(run.info.run_id)}


@pytest.mark.slow
def test_evaluate_goes_on_after_a_kill(home, tmp_path):
    arguments = ["evaluate", "random", "builtin-test/lru_cache", "--budget", 0.2, "--seeds", 12, "--no-baselines"]
    with start(*arguments) as process:
        next(line for line in process.stderr if "of 12" in line)
        process.kill()
    [journal] = (home / "evaluations").glob("*.journal")
    _, first, *_ = journal.read_text().splitlines()
    with journal.open("a") as file:
        file.write('["random", 11, {"progr')
    done = passlab(*arguments, "-o", tmp_path)
    assert (done.returncode, "going on from" in done.stderr) == (0, True)
    results = json.loads((tmp_path / "results.json").read_text())
    assert (len(results), results[0]["cpu_seconds"]) == (12, json.loads(first)[2]["cpu_seconds"])
    runs = connect().search_runs(["1"], "attributes.run_name = 'evaluate random'")
    assert [run.info.status for run in runs] == ["FINISHED"]
    assert not journal.exists()


def test_the_interval_is_students_and_so_wide_for_two_seeds():
    assert interval([1.0]) is None
    assert interval([0.0, 1.0]) == pytest.approx((-5.853, 6.853), abs=0.001)
    assert interval([0.0, 1.0] * 50) == pytest.approx((0.4, 0.6), abs=0.011)


def test_a_name_that_is_not_utf_8_goes_through_every_command(tmp_path):
    (folder := tmp_path / os.fsdecode(b"r\xe9sum\xe9")).mkdir()
    (folder / os.fsdecode(b"caf\xe9.ll")).write_text(TIGHT)
    for arguments in (
        ["optimize", folder, "--budget", 0.1, "-o", tmp_path],
        ["evaluate", "greedy", folder, "--no-baselines", "-o", tmp_path],
        ["validate", tmp_path / "results.csv"],
    ):
        done = passlab(*arguments)
        assert done.returncode == 0, done.stderr
    assert (tmp_path / os.fsdecode(b"caf\xe9.optimized.bc")).exists()
