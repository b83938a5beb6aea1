"""Runs passlab as a user does, and watches its processes."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import psutil

PASSLAB = [sys.executable, "-P", "-m", "passlab.cli.main"]


def environment(**extra):
    """Without what the test process has set for its own Ray and MLflow, which the command must set itself."""
    return {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "MLFLOW_"))} | extra


def passlab(*arguments, cwd=None, **variables):
    command = [*PASSLAB, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment(**variables), check=False)


def start(*arguments, **variables):
    command = [*PASSLAB, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A shell ignores Ctrl-C in its background jobs, and the command would inherit that.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen(command, text=True, env=environment(**variables), process_group=0, **pipes)
    finally:
        signal.signal(signal.SIGINT, previous)


def records(done, status=0):
    assert done.returncode == status, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def refusal(done):
    """The message of a command that refused its input."""
    assert done.returncode == 2, done.stderr
    assert not done.stdout
    assert 1 <= len(done.stderr.splitlines()) <= 2, done.stderr
    return done.stderr


def wait_until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "timed out"
        time.sleep(0.05)
    return value


def descendants(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return set(psutil.Process(process.pid).children(recursive=True))
    return set()


def alive(processes):
    living = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living
