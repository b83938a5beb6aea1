"""Times `passlab optimize` on a module linked from 400,000 instructions of real code, and on a small C file.

python benchmarks/large_module.py [BUDGET]
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from passlab.compilers.local_pool import LocalPool
from passlab.programs.sources import find_sources
from workloads import linked


def optimize(path, budget):
    command = [sys.executable, "-m", "passlab.cli.main", "optimize", path, "--budget", str(budget), "--json"]
    began, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
            time.sleep(0.1)
        answer = json.loads(process.stdout.read())
    shown = {key: answer[key] for key in ("unoptimized", "oz", "instructions", "cpu_seconds", "checked", "minimal")}
    print(f"{time.perf_counter() - began:.1f} s and {peak >> 20} MB in all processes: {shown}", flush=True)


def main(budget):
    optimize(find_sources(["builtin-test/lru_cache"])[0].path, 1)
    with tempfile.TemporaryDirectory() as folder:
        with LocalPool(1) as pool:
            (path := Path(folder, "large.bc")).write_bytes(linked(pool, 400_000).bitcode)
        optimize(path, budget)


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 3)
