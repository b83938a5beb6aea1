"""Inputs of ten times the usual size, which are made once and kept in the cache."""

import json
import random
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing
from functools import partial

from passlab.compilers.clang.installation import CURRENT, path_of
from passlab.sandbox.local_pool import LocalPool
from passlab.system.installation import Installation
from workloads import linked

TINY_SWEEP = ["quickstart", "agent=lm-ma-es", "train=builtin-train:2", "test=builtin-test:2", "budget.iterations=10"]
_STATEMENTS = (
    "s += a[i + {0}] * {1};",
    "if (a[i] > {0}) s ^= a[i] >> {1}; else a[i] = s;",
    "switch (a[i] & 3) {{ case 0: s += {0}; break; case 1: s -= a[{1}]; break; default: s *= 3; }}",
    "for (int j = 0; j < {0}; j++) a[j] += s % {1};",
    "s = s > {0} ? mix(s, a[i]) : s + {1};",
    "while (s > {0} * n) s /= {1} + 1;",
)


def _kept(name, build):
    return Installation(f"benchmarks/{name}", name, build).ensure()


def _source(number, functions):
    rng = random.Random(number)
    lines = ["#include <stdlib.h>"] * (number % 3 == 0)
    lines.append(f"static int mix(int x, int y) {{ return x * {number + 3} + (y ^ x); }}")
    for function in range(functions):
        body = " ".join(
            rng.choice(_STATEMENTS).format(rng.randint(2, 99), rng.randint(1, 9)) for _ in range(rng.randint(1, 5))
        )
        loop = f"for (int i = 0; i < n; i++) {{ {body} }}"
        lines.append(f"int f{number}_{function}(int *a, int n) {{ int s = 0; {loop} return s; }}")
    return "\n".join(lines) + "\n"


def _write_sources(count, functions, folder):
    for number in range(count):
        (path := folder / f"part{number // 500}" / f"p{number}.c").parent.mkdir(exist_ok=True)
        path.write_text(_source(number, functions))


def programs(count):
    """A folder of C files of one function each, which is about the size of AnghaBench's."""
    return _kept(f"programs-{count}", partial(_write_sources, count, 1))


def module(instructions):
    def build(folder):
        with LocalPool(1) as pool:
            # Linking merges the functions that files share, which are about a tenth.
            (folder / "large.bc").write_bytes(linked(pool, instructions / 0.9).ir)

    return _kept(f"module-{instructions}", build) / "large.bc"


def database(files):
    def build(folder):
        _write_sources(files, 4, folder)
        command = [path_of(CURRENT), "-O2", "-c"]
        entries = [
            {"directory": str(folder), "file": str(p), "arguments": [*command, str(p)]} for p in folder.rglob("*.c")
        ]
        (folder / "compile_commands.json").write_text(json.dumps(entries))

    return _kept(f"build-{files}", build) / "compile_commands.json"


def _copy_run(store, original, number):
    """Its rows, under a new id, with another seed, step size and score."""
    new = uuid.uuid4().hex
    for table in ("runs", "params", "tags", "metrics", "latest_metrics"):
        columns = [row[1] for row in store.execute(f"PRAGMA table_info({table})")]
        chosen = ", ".join(":new" if column == "run_uuid" else f'"{column}"' for column in columns)
        store.execute(
            f"INSERT INTO {table} SELECT {chosen} FROM {table} WHERE run_uuid = :old", {"new": new, "old": original}
        )
    sigma, seed = 0.01 + number // 4 / 1000, number % 4
    store.execute("UPDATE runs SET name = ? WHERE run_uuid = ?", (f"lm-ma-es sigma={sigma:.3f} seed={seed}", new))
    for table, key, value in (
        ("params", "agent.sigma", str(sigma)),
        ("params", "seed", str(seed)),
        ("tags", "passlab.key", new),
        ("tags", "mlflow.runName", f"lm-ma-es sigma={sigma:.3f} seed={seed}"),
        ("latest_metrics", "test/R", random.Random(number).gauss(1, 0.05)),
    ):
        store.execute(f"UPDATE {table} SET value = ? WHERE run_uuid = ? AND key = ?", (value, new, key))


def store(runs):
    """A PASSLAB_HOME with two real sweeps: `small`, and `large`, whose one trial has been copied."""

    def build(folder):
        for name in ("small", "large"):
            command = ["env", f"PASSLAB_HOME={folder}", sys.executable, "-m", "passlab.cli.main", "run", *TINY_SWEEP]
            trial = json.loads(subprocess.check_output([*command, "--name", name, "--json"]))
        with closing(sqlite3.connect(folder / "mlflow.db")) as database, database:
            for number in range(runs):
                _copy_run(database, trial["run_id"], number)
        (folder / "run").write_text(trial["run_id"][:8])

    return _kept(f"store-{runs}", build)
