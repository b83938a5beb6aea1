import shutil
import socket
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial

import pytest

import tasks
from commands import PASSLAB
from passlab.agents.registry import AgentSpec
from passlab.compilers.jobs import Job, Setup
from passlab.compilers.llvm10 import installation
from passlab.compilers.passes import action_of, actions_of
from passlab.measure import execution
from passlab.measure.behaviour import run_original
from passlab.measure.replay import Proposal, confirm, replay, replay_safely
from passlab.measure.run_time import Measurement
from passlab.programs.invocations import InvocationConfig, with_invocations
from passlab.programs.program import Invocation
from passlab.sandbox.metered_pool import MeteredPool

pytestmark = pytest.mark.usefixtures("confined")
HEADERS = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string", "time", "unistd", "arpa/inet"))
SEQUENCE = actions_of(["sroa", "instcombine", "simplifycfg"])


@pytest.fixture
def main(c_program):
    return lambda body, before="": c_program(f"{HEADERS}{before}\nint main(int argc, char **argv) {{ {body} }}")


def behaviour(pool, program):
    original = pool.run([Job(partial(run_original, program))])[0].unwrap()
    return original if isinstance(original, str) else original.behaviour


def test_every_built_in_program_checks_itself(pool, built_in):
    assert len(built_in) >= 24
    assert all(200 <= program.instructions <= 5000 for program in built_in)
    outcomes = pool.run([Job(partial(run_original, program)) for program in built_in])
    assert {outcome.value.behaviour.status for outcome in outcomes} == {0}


def test_a_program_runs_where_python_is_reached_through_a_link(main, tmp_path, monkeypatch):
    (link := tmp_path / "python").symlink_to(sys.base_prefix)
    monkeypatch.setattr(sys, "base_prefix", str(link))
    program = main("return 3;")
    [ran] = execution.execute(program.ir, program)
    assert ran.behaviour.status == 3


def test_copies_of_a_program_keep_their_own_names(pool, c_program):
    programs = [c_program("int f(int x) { return x; }", name) for name in ("a.c", "b.c", "c.c")]
    assert [result.uri for result in confirm(pool, programs, [Proposal(())] * 3, False)] == [p.uri for p in programs]


def test_results_say_which_check_they_passed(pool, c_program, main):
    cxx = '#include <bits/stdc++.h>\nint main() { try { throw 1; } catch (int) { std::cout << "caught"; } }'
    programs = [main("return 0;"), c_program(cxx, "a.cpp"), c_program("int f(int x) { return x; }")]
    programs.append(main("return missing();", "int missing(void);"))
    results = confirm(pool, programs, [Proposal(SEQUENCE)] * 4, run=True)
    assert [result.checked for result in results] == ["ran", "ran", "verified", "verified"]
    assert results[2].note == "not run: it has no main"
    assert "undefined reference to `missing'" in results[3].note


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ('puts("right");', "its output differs"),
        (
            'static volatile char s[] = "right"; return s[0];',
            "exits with status 119, where the original exits with status 114",
        ),
        ('fputs("right", fopen("out.txt", "w"));', "the files that it writes differ"),
    ],
)
def test_a_pass_that_changes_behaviour_is_caught_and_dropped(pool, main, body, fault):
    program, sequence = main(body), actions_of(["sroa", "adce", "simplifycfg"])
    strict, safe = pool.run(
        [
            Job(partial(tasks.with_miscompiling_pass, action_of("adce"), partial(f, sequence, True)), program)
            for f in (replay, replay_safely)
        ]
    )
    assert fault in strict.error
    assert (safe.value.passes, safe.value.checked) == (
        ["-sroa", "-simplifycfg"],
        "verified" if "status" in fault else "ran",
    )
    assert safe.value.note.startswith("dropped -adce")


def test_passes_that_drop_handlers_or_atomicity_never_reach_a_result(pool, c_program):
    program = c_program("void g(); int f() { try { g(); } catch (...) { return 1; } return 0; }", "a.cpp")
    [result] = confirm(pool, [program], [Proposal(actions_of(["lowerinvoke", "simplifycfg"]))], run=True)
    assert result.passes == ["-simplifycfg"]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("for (;;) sleep(1);", "it runs past the limit of 1 s"),
        (
            "static char b[1 << 16]; for (;;) fwrite(b, 1, sizeof b, stdout);",
            "it writes more than the limit of 16 MB",
        ),
        ("char *volatile p = malloc(3ul << 30); *p = 1;", "it dies of signal 11"),
        (
            'struct timespec t; clock_gettime(0, &t); printf("%ld", t.tv_nsec);',
            "differently from one run to the next",
        ),
    ],
)
def test_limits(pool, main, body, reason):
    assert reason in behaviour(pool, replace(main(body), invocation=Invocation(seconds=1)))


def test_a_program_reaches_no_network_and_none_of_the_users_files(pool, main, tmp_path):
    (secret := tmp_path / "secret").write_text("x")
    with socket.create_server(("127.0.0.1", 0)) as server:
        body = f"""
        struct sockaddr_in to = {{AF_INET, htons({server.getsockname()[1]}), {{htonl(INADDR_LOOPBACK)}}}};
        if (connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&to, sizeof to) == 0) return 1;
        if (fopen("{secret}", "r") || getenv("PASSLAB_HOME")) return 2;
        return fopen("here", "w") ? 0 : 3;
        """
        assert behaviour(pool, main(body)).status == 0


def test_programs_run_when_passlab_is_installed_under_tmp(main, monkeypatch):
    program = main("return 7;")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.setattr(execution, "_SUPERVISOR", shutil.copy(execution._SUPERVISOR, folder))
        assert execution.execute(program.ir, program)[0].behaviour.status == 7


def test_arguments_inputs_and_libraries(pool, main, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/in put.txt").write_text("20")
    (tmp_path / "typed").write_text("1")
    (tmp_path / "twice.c").write_text("int twice(int x) { return 2 * x; }")
    subprocess.run([*installation.compile_command(False), "-c", "twice.c"], check=True)
    body = 'int a, b; fscanf(fopen(argv[1], "r"), "%d", &a); scanf("%d", &b); return twice(a) + b + strlen(argv[2]);'
    options = {"arguments": ["data/in put.txt", "$(x)"], "inputs": "data/in put.txt", "stdin": "typed"}
    config = InvocationConfig.parse(options | {"libraries": ["twice.o", "m"]})
    [program] = with_invocations([main(body, "int twice(int);")], {"other.c": InvocationConfig(), "program.c": config})
    assert behaviour(pool, program).status == 2 * 20 + 1 + 4


def test_size_is_the_objects_code_and_data(pool, c_program):
    programs = [c_program(f"char zeros[9000]; char data[{n}] = {{1}}; int f() {{ return 1; }}") for n in (1000, 3000)]
    smaller, larger = confirm(MeteredPool(pool, Setup(reward="size")), programs, [Proposal(())] * 2, run=False)
    assert 1000 < smaller.cost < 1100
    assert larger.cost - smaller.cost == 2000


def test_an_agent_lowers_size(pool, small):
    metered = MeteredPool(pool, Setup(reward="size"))
    agent = AgentSpec.parse({"name": "greedy", "actions": ["sroa", "instcombine", "simplifycfg"]}).build(metered, 0)
    [result] = confirm(metered, small[:1], agent.solve(small[:1]), run=True)
    assert small[0].instructions < result.cost < result.unoptimized


def test_run_time_is_a_reward_with_a_stated_noise(pool, main):
    program = main('unsigned s = 0; for (int i = 0; i < 30000000; i++) s += 3; printf("%u", s);')
    sequence = actions_of(["sroa", "loop-rotate", "indvars", "loop-deletion"])
    [result] = confirm(MeteredPool(pool, Setup(reward="runtime")), [program], [Proposal(sequence)], run=True)
    assert result.checked == "ran"
    assert 0 < result.cost < result.unoptimized
    assert result.noise > 0


def test_a_measurement_ignores_outliers():
    measurement = Measurement.of([1, 2, 98, 99, 100, 100, 101, 102, 5000, 9000])
    assert measurement == 100
    assert measurement.noise == pytest.approx((26 / 9) ** 0.5 / (0.6 * 10**0.5) / 100)  # 26: squared deviations


def test_a_program_that_prints_its_usage_and_fails_has_not_run(pool, main):
    work = 'int s = 0; for (int i = 0; i < atoi(argv[1]); i++) s += i * i % 7; printf("%d", s); return 0;'
    program = main('if (argc < 2) { puts("usage"); _exit(2); }' + work)
    given = replace(program, invocation=Invocation(arguments=("9",)))
    stopped, ran = confirm(pool, [program, given], [Proposal(SEQUENCE)] * 2, run=True)
    assert (stopped.checked, ran.checked) == ("verified", "ran")
    assert "it exits with status 2" in stopped.note
    assert 0 < stopped.coverage < 0.5 < 0.8 < ran.coverage < 1


def test_a_low_memory_limit_does_not_switch_the_check_off():
    command = ["sh", "-c", 'ulimit -v 1900000; exec "$@"', "sh", *PASSLAB, "optimize", "builtin-test/lru_cache"]
    done = subprocess.run([*command, "--budget", "0.05"], capture_output=True, text=True, check=True)
    assert "% reached)" in done.stdout
    assert "1 ran, 0 only verified as IR, 0 failed" in done.stderr
