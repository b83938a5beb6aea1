"""Runs /build/program inside the confinement, which it can then time without the cost of setting that up.

A script for the standard library alone. It reads its request from standard input.
"""

import hashlib
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

_FOLDER = Path("/tmp/run")


def _hash(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(os.fsencode(path) + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _run(arguments: list[str], seconds: float, output_bytes: int) -> tuple[int, str, str, float]:
    shutil.rmtree(_FOLDER, ignore_errors=True)
    shutil.copytree("/build/inputs", _FOLDER)
    outputs = [Path("/tmp/stdout"), Path("/tmp/stderr")]

    def limit_output() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (output_bytes, output_bytes))

    with Path("/build/stdin").open("rb") as stdin, outputs[0].open("wb") as out, outputs[1].open("wb") as err:
        child = subprocess.Popen(
            ["/build/program", *arguments],
            stdin=stdin,
            stdout=out,
            stderr=err,
            cwd=_FOLDER,
            preexec_fn=limit_output,
        )
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"it runs past the limit of {seconds:g} s"))
    signal.setitimer(signal.ITIMER_REAL, seconds)
    _, status, usage = os.wait4(child.pid, 0)
    signal.setitimer(signal.ITIMER_REAL, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode == -signal.SIGXFSZ:
        sys.exit(f"it writes more than the limit of {output_bytes >> 20} MB")
    files = sorted(path for path in _FOLDER.rglob("*") if path.is_file() and not path.is_symlink())
    return child.returncode, _hash(outputs), _hash(files), usage.ru_utime + usage.ru_stime


def main() -> None:
    arguments, times, seconds, memory_bytes, output_bytes = json.load(sys.stdin)
    resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    json.dump([_run(arguments, seconds, output_bytes) for _ in range(times)], sys.stdout)


if __name__ == "__main__":
    main()
