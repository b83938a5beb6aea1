import os
import signal
import subprocess
import sys
from functools import partial

import psutil
import pytest

import tasks
from commands import alive, wait_until
from passlab.compilers.jobs import Job
from passlab.compilers.passes import action_of, actions_of
from passlab.sandbox.sandbox import Limits, Sandbox


@pytest.fixture
def sandbox():
    with Sandbox(Limits(deadline=1.5, memory_mb=1024)) as sandbox:
        yield sandbox


def test_a_crash_costs_one_job(sandbox):
    before, crashed, after = sandbox.run([Job(tasks.pid), Job(tasks.segfault), Job(tasks.pid)])
    assert crashed.error == "the sandbox crashed with SIGSEGV"
    assert before.unwrap() != after.unwrap()


def test_a_hang_meets_the_deadline(sandbox):
    assert "deadline of 1.5 s" in sandbox.run([Job(partial(tasks.nap, 60))])[0].error
    assert sandbox.run([Job(tasks.pid)])[0].unwrap() == sandbox.pid


def test_memory_is_capped(sandbox):
    modest, greedy = sandbox.run([Job(partial(tasks.allocate, 100)), Job(partial(tasks.allocate, 2000))])
    assert (modest.value, greedy.error) == (100 << 20, "ran out of memory")


@pytest.mark.parametrize(
    ("how", "cause"),
    [(tasks.segfault, "crashed with SIGSEGV"), (partial(tasks.nap, 60), "ran past the deadline of 1.5 s")],
)
def test_a_job_outlives_a_pass_that_kills_its_sandbox(sandbox, small, how, cause):
    task = partial(tasks.with_broken_pass, action_of("gvn"), how, actions_of(["sroa", "gvn", "instcombine"]))
    first, failed, last = sandbox.run([Job(task, small[0])])[0].unwrap()
    assert failed == f"-gvn {cause}"
    assert [first, last] == sandbox.run([Job(partial(tasks.trace, actions_of(["sroa", "instcombine"])), small[0])])[
        0
    ].value[1]


def test_a_pass_that_hangs_costs_a_search_its_budget_and_not_the_deadline(small):
    steps = partial(tasks.with_broken_pass, action_of("gvn"), tasks.spin, actions_of(["gvn"]))
    with Sandbox() as patient:
        [outcome] = patient.run([Job(partial(tasks.within_budget, 0.1, steps), small[0])])
    assert outcome.unwrap() == ["-gvn ran for more than 1 CPU s"]


def test_a_job_whose_sandbox_is_killed_runs_again(sandbox, tmp_path):
    assert sandbox.run([Job(partial(tasks.die_once, tmp_path / "died"))])[0].value == "survived"


def test_a_bug_in_a_job_is_raised(sandbox):
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        sandbox.run([Job(tasks.buggy)])


def test_closing_ends_the_process():
    with Sandbox() as sandbox:
        process = psutil.Process(sandbox.run([Job(tasks.pid)])[0].value)
    assert not alive([process])


def test_a_busy_sandbox_dies_with_its_parent():
    script = """
import ctypes, functools, time
from passlab.compilers.jobs import Job
from passlab.sandbox.sandbox import Sandbox
import os
sandbox = Sandbox()
print(sandbox.run([Job(os.getpid)])[0].value, flush=True)
sandbox.run([Job(functools.partial(os.system, "sleep 600"))])
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        tools = wait_until(lambda: child.children(recursive=True))
        os.kill(parent.pid, signal.SIGKILL)
    wait_until(lambda: not alive([child, *tools]), 10)
