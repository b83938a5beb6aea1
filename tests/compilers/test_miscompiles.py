"""What LLVM 10 gets wrong scores nothing, and is never written."""

import subprocess
from functools import partial
from pathlib import Path

import gymnasium
import pytest

import tasks
from commands import passlab, records
from passlab.agents.registry import AgentSpec
from passlab.api import optimize
from passlab.compilers.jobs import Job, Setup
from passlab.compilers.llvm10 import installation
from passlab.compilers.loading import load_programs
from passlab.compilers.passes import actions_of
from passlab.measure.replay import Proposal, confirm, replay
from passlab.sandbox.metered_pool import MeteredPool

PROGRAMS = Path(__file__).with_name("programs")
DELETES_THE_LOOP = ["-gvn", "-newgvn", "-simplifycfg", "-instcombine"]
LU_DRIVER = """
int lu_factor(int n, double a[n][n], int *perm);
int main(void) {
    double a[2][2] = {{1, 2}, {3, 4}};
    int p[2], sign = lu_factor(2, a, p);
    return (int)(sign * a[0][0] * a[1][1] - .1);
}
"""
GUARD_DRIVER = """
#include <unistd.h>
int checked_get(const int *, int, int);
int main(void) { int a[8] = {0}; ualarm(200000, 0); return checked_get(a, 4, 5); }
"""
KILLED_BY_THE_ALARM = -14


@pytest.fixture(scope="module")
def lu(pool):
    return load_programs([PROGRAMS / "lu.c"], pool)[0]


def linked_status(bitcode, driver, folder):
    (folder / "module.bc").write_bytes(bitcode)
    (folder / "driver.c").write_text(driver)
    subprocess.run([*installation.compile_command(cxx=False), "-c", "driver.c"], cwd=folder, check=True)
    subprocess.run([*installation.link_command(), "module.bc", "driver.o", "-w"], cwd=folder, check=True)
    return subprocess.run([folder / "a.out"], check=False).returncode


@pytest.mark.parametrize("sandbox", ["clang", "compilergym"])
def test_the_environment_keeps_compilergyms_counts_and_reports_the_fault(pool, lu, sandbox, confined):
    env = gymnasium.make("passlab.envs:passlab/PhaseOrdering-v0", programs=[lu], pool=pool, sandbox=sandbox)
    env.reset()
    infos = [env.step(action)[-1] for action in actions_of(DELETES_THE_LOOP)]
    assert infos[-1]["instructions"] == 10
    assert "miscompiled" not in infos[0]
    assert all("-newgvn miscompiles lu_factor" in info["miscompiled"] for info in infos[1:])


def test_a_graph_does_not_take_a_step_that_miscompiles(pool, lu):
    [outcome] = pool.run([Job(partial(tasks.trace, actions_of(DELETES_THE_LOOP)), lu)])
    after_gvn, after_newgvn, *_, last = outcome.unwrap()[1]
    assert after_newgvn == after_gvn
    assert last > 100


def test_only_the_first_refusal_of_a_pass_costs_a_replay(pool, lu):
    sequence = actions_of(["gvn", "newgvn", "lcssa", "newgvn", "instcombine"])
    task = partial(tasks.with_small_caches, partial(tasks.passes_run_by, sequence))
    passes_run, _ = pool.run([Job(task, lu, Setup(max_growth=48))])[0].unwrap()
    assert passes_run == len(sequence) + 1


def test_a_proposal_loses_the_step_that_miscompiles(pool, lu):
    [result] = confirm(pool, [lu], [Proposal(actions_of(DELETES_THE_LOOP))], run=True)
    assert result.passes == ["-gvn", "-simplifycfg", "-instcombine"]
    assert result.note.startswith("dropped -newgvn")


def test_a_correct_phi_of_ops_is_no_fault_outside_a_loop(pool, c_program):
    program = c_program("int f(int c, int x) { int y; if (c) y = 3; else y = 5; return y * 7 + x; }")
    [outcome] = pool.run([Job(partial(replay, actions_of(["mem2reg", "newgvn"]), False), program)])
    assert outcome.unwrap().checked == "verified"


def test_validate_fails_a_row_that_miscompiles(tmp_path):
    rows = [("lu.c", " ".join(DELETES_THE_LOOP)), ("halt.c", "-functionattrs -dce"), ("lu.c", "-sroa -gvn")]
    lines = [f"{(PROGRAMS / name).as_uri()},,opt {passes} input.bc -o output.bc\n" for name, passes in rows]
    (tmp_path / "rows.csv").write_text("".join(["benchmark,reward,commandline\n", *lines]))
    verdicts = records(passlab("validate", tmp_path / "rows.csv", "--json"), status=1)
    assert [verdict["checked"] for verdict in verdicts] == ["failed", "failed", "verified"]
    assert "-newgvn miscompiles lu_factor" in verdicts[0]["reason"]
    assert "-functionattrs marks halt, which can loop for ever" in verdicts[1]["reason"]


def test_an_agent_that_tries_everything_keeps_the_loop(pool, lu):
    agent = AgentSpec.parse({"name": "random", "actions": DELETES_THE_LOOP, "max_steps": 6, "episodes": 40})
    [result] = confirm(pool, [lu], agent.build(MeteredPool(pool), 0).solve([lu]), run=True)
    assert result.cost > 100
    assert "dropped" not in result.note


def test_optimize_writes_a_function_that_still_works(tmp_path):
    [answer] = optimize(PROGRAMS / "lu.c", budget=0.5)
    assert linked_status(answer.bitcode, LU_DRIVER, tmp_path) == 256 - 2


@pytest.mark.parametrize(
    "halt",
    [
        "static void halt(void) { for (;;) {} }",
        "__attribute__((noinline, noreturn)) static void halt(void) { while (1); }",
        "static void halt(void) { unsigned n = 0; again: n++; goto again; }",
        "static void rest(void) {} __attribute__((noinline)) void halt(void) { do rest(); while (1); }",
        "__attribute__((noinline)) int wait_for(int x) { for (;;) if (x > 9) return 1; }\n#define halt() wait_for(i)",
    ],
)
def test_endless_loops_and_their_guards_survive(halt, tmp_path):
    source = tmp_path / "guard.c"
    source.write_text(halt + "\nint checked_get(const int *a, int n, int i) { if (i >= n) halt(); return a[i]; }")
    [answer] = optimize(source, budget=0.2)
    assert linked_status(answer.bitcode, GUARD_DRIVER, tmp_path) == KILLED_BY_THE_ALARM


def test_ozs_module_is_checked_before_it_is_used(pool, c_program, confined):
    from passlab.apps.optimize.final_build import build_oz, check_oz

    [program] = load_programs([PROGRAMS / "idle.c"], pool)
    [shipped, plain] = pool.run([Job(partial(build_oz, ()), program), Job(tasks.plain_oz, program)])
    good, bad = pool.run([Job(partial(check_oz, each), program) for each in (shipped.value[0].artifact, plain.value)])
    assert good.unwrap().checked == "ran"
    assert "it exits with status 3, where the original exits with status 0" in bad.error


@pytest.mark.parametrize("image", [["-fPIC", "-shared"], ["-fPIE", "-pie"]])
def test_the_module_links_into_any_image(image, tmp_path):
    [answer] = optimize(PROGRAMS / "counter.c", budget=0.05)
    (tmp_path / "counter.bc").write_bytes(answer.bitcode)
    (tmp_path / "main.cpp").write_text('extern "C" int bump(); int main() { return bump(); }')
    command = [*installation.link_command(), *image, "counter.bc", "main.cpp"]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 0


def test_flags_reach_the_module_that_is_written(tmp_path):
    (tmp_path / "a.c").write_text("void fill(char *); int f(void) { char b[8]; fill(b); return b[1]; }")
    flags = "--flags=-fstack-protector-strong -fcf-protection=full -fPIC -g"
    records(passlab("optimize", tmp_path / "a.c", flags, "--budget", 0.05, "-o", tmp_path, "--json"))
    llc = subprocess.run([installation.tool("llc"), tmp_path / "a.optimized.bc", "-o", "-"], capture_output=True)
    assert b"__stack_chk_fail" in llc.stdout
    assert b"endbr64" in llc.stdout


def test_atomics_and_handlers_stay_inside_a_search(pool, c_program):
    program = c_program("int f(int *p) { return __sync_fetch_and_add(p, 1); }")
    task = partial(tasks.trace, actions_of(["loweratomic"]))
    sound, exact = pool.run([Job(task, program), Job(task, program, Setup(exact=True))])
    assert sound.unwrap()[1] == [program.instructions] != exact.unwrap()[1]
