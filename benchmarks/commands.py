"""The wall time and memory of every command and Python entry point, on small inputs and on large ones.

python benchmarks/commands.py [--scale 0.1] [--limit SECONDS] [PATTERN...]

A pattern chooses cases by name, as in `small/*` or `*/predict`. Targets: `--help` and a config error in under 0.4 s,
and no case at full scale that takes more than ten times what it does at a scale of 0.1.
"""

import argparse
import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from fnmatch import fnmatch
from pathlib import Path

import psutil

import large_inputs
from large_inputs import TINY_SWEEP
from passlab.compilers.clang.installation import CURRENT, path_of
from passlab.programs.sources import find_sources

PASSLAB, LAUNCHER = ([str(Path(sys.executable).with_name(name))] for name in ("passlab", "passlab-cc"))
STEPS = """
import gymnasium, sys
env = gymnasium.make("passlab.envs:passlab/PhaseOrdering-v0", programs=sys.argv[1], toolchain=sys.argv[2])
env.reset(seed=0)
for action in ("sroa", "instcombine", "simplifycfg", "gvn", "early-cse"):
    env.step(action)
"""
VECTOR = """
import gymnasium, sys
envs = gymnasium.make_vec("passlab.envs:passlab/PhaseOrdering-v0", 16, programs=sys.argv[1])
envs.reset(seed=0), envs.action_space.seed(0)
for _ in range(50):
    envs.step(envs.action_space.sample())
"""
MODEL = """
import os, sys
from passlab.tracking import store
os.environ |= store.QUIET | {"MLFLOW_TRACKING_URI": store.tracking_uri()}
import mlflow
mlflow.pyfunc.load_model("models:/small@best").predict([sys.argv[1]])
"""


def python(code, *arguments):
    return [sys.executable, "-c", code, *arguments]


def api(call, *arguments):
    return python(f"import sys, passlab.api; passlab.api.{call}", *arguments)


def on_programs(programs, budget):
    """Some cases read what an earlier one wrote."""
    return {
        "optimize": [*PASSLAB, "optimize", programs, "--budget", budget, "-o", "optimized"],
        "predict": [*PASSLAB, "predict", programs],
        "evaluate": [*PASSLAB, "evaluate", "lm-ma-es", programs, "--no-baselines", "-o", "scored"],
        "validate": [*PASSLAB, "validate", "scored/results.csv"],
        "environment": python(STEPS, programs, "llvm-10"),
    }


def on_a_build(database, budget):
    source = next(database.parent.rglob("p0.c"))
    return {
        "shrink": [*PASSLAB, "shrink", database, "--budget", budget, "-o", "shrunk"],
        "passlab-cc": [*LAUNCHER, "shrunk/recipe.json", path_of(CURRENT), "-c", source],
    }


def small(scale):
    program, build = find_sources(["builtin-test/lru_cache"])[0].path, large_inputs.database(1)
    return {
        "help": [*PASSLAB, "--help"],
        "config error": ["sh", "-c", '"$@"; test $? = 2', "-", *PASSLAB, "run", "quickstart", "agent.populaton=4"],
        "datasets": [*PASSLAB, "datasets"],
        "datasets describe": [*PASSLAB, "datasets", "describe", "builtin-test"],
        "doctor": [*PASSLAB, "doctor"],
        "first run": [*PASSLAB, "run", *TINY_SWEEP, "--name", "small"],
        "run": [*PASSLAB, "run", *TINY_SWEEP],
        "run ppo": [*PASSLAB, "run", *TINY_SWEEP, "agent=ppo", "budget.iterations=1"],
        "report": [*PASSLAB, "report"],
        "ui": [*PASSLAB, "ui"],
        **on_programs(program, 1),
        "evaluate ppo": [*PASSLAB, "evaluate", "ppo", program, "--no-baselines"],
        **on_a_build(build, 1),
        "synthesize": [*PASSLAB, "synthesize", "--inputs", 3, "-o", "sort.ll"],
        "import api": api("__name__"),
        "api.optimize": api("optimize(sys.argv[1], 1)", program),
        "api.embed": api("embed(sys.argv[1])", program),
        "api.shrink": api("shrink(sys.argv[1], 'shrunk', 1)", build),
        "vector environment": python(VECTOR, "builtin-test"),
        "registered model": python(MODEL, program),
    }


def module(scale):
    return on_programs(large_inputs.module(int(400_000 * scale)), 3)


def folder(scale):
    programs = large_inputs.programs(int(50_000 * scale))
    run = [*PASSLAB, "run", *TINY_SWEEP, f"train={programs}"]
    return {
        "run": run,
        "one generation": [*run, "budget.iterations=1"],
        **on_programs(programs, 0.01),
        "llvm-22 environment": python(STEPS, programs, "llvm-22"),
    }


def build(scale):
    return on_a_build(large_inputs.database(int(2000 * scale)), 0.2)


def store(scale):
    shutil.copy((home := large_inputs.store(int(5000 * scale))) / "mlflow.db", os.environ["PASSLAB_HOME"])
    return {
        "report": [*PASSLAB, "report", "large"],
        "report of an early sweep": [*PASSLAB, "report", "small"],
        "evaluate": [*PASSLAB, "evaluate", (home / "run").read_text(), "builtin-test/lru_cache", "--no-baselines"],
        "run": [*PASSLAB, "run", *TINY_SWEEP],
        "ui": [*PASSLAB, "ui"],
    }


def serves(port, log):
    """Whether the UI lists the runs, given the token that it has printed in its log."""
    token = re.search(rb"token=(\w+)", os.pread(log.fileno(), 1000, 0))
    if not token:
        return False
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token[1].decode()}"}
    body = b'{"experiment_ids": ["1"], "max_results": 100}'
    request = urllib.request.Request(f"http://127.0.0.1:{port}/api/2.0/mlflow/runs/search", body, headers)
    with contextlib.suppress(OSError), urllib.request.urlopen(request):
        return True
    return False


def measure(command, limit):
    """Memory is the peak of all its processes together, with shared pages counted once."""
    if port := command[-1] == "ui":  # which is timed until it has listed the runs
        with socket.create_server(("127.0.0.1", 0)) as free:
            command = [*command, "--port", port := free.getsockname()[1]]
    began, peak, words = time.perf_counter(), 0, list(map(str, command))
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(words, stdout=log, stderr=log) as process:
        root = psutil.Process(process.pid)
        waiter = threading.Thread(target=process.wait)
        waiter.start()
        while (seconds := time.perf_counter() - began) < limit and not (port and serves(port, log)):
            waiter.join(min(0.2 if port else 2, 0.1 + seconds / 5))
            if not waiter.is_alive():
                break
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(p.memory_full_info().pss for p in [root, *root.children(recursive=True)]))
        seconds, status = time.perf_counter() - began, process.poll()
        if status is None:
            process.kill()
        log.seek(0)
        note = f"failed: {log.read()[-300:]}" if status else "stopped at the limit" * (seconds >= limit)
    return seconds, peak >> 20, note


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*/*"])
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--limit", type=float, default=3600)
    options = parser.parse_args()
    for group in (small, module, folder, build, store):
        patterns = [p.partition("/")[2] for p in options.patterns if fnmatch(group.__name__, p.partition("/")[0])]
        with tempfile.TemporaryDirectory() as os.environ["PASSLAB_HOME"], contextlib.chdir(os.environ["PASSLAB_HOME"]):
            for name, command in group(options.scale).items() if patterns else ():
                if any(fnmatch(name, pattern) for pattern in patterns):
                    timings = [measure(command, options.limit)]
                    timings += [measure(command, options.limit) for _ in range(4 * (timings[0][0] < 1))]
                    seconds, megabytes, note = sorted(timings)[len(timings) // 2]
                    print(f"{group.__name__ + '/' + name:32}{seconds:8.2f} s{megabytes:7} MB  {note}", flush=True)


if __name__ == "__main__":
    main()
