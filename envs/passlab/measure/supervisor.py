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
from types import SimpleNamespace

_FOLDER = Path("/tmp/run")


def _hash(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(os.fsencode(path) + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _lower_limit(kind: int, wanted: int) -> None:
    """The user's own `ulimit` may be lower still, and no process can raise that."""
    hard = resource.getrlimit(kind)[1]
    limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(kind, (limit, limit))


def _run(request: SimpleNamespace) -> tuple[int, str, str, float, list[int]]:
    seconds = request.seconds
    shutil.rmtree(_FOLDER, ignore_errors=True)
    shutil.copytree("/build/inputs", _FOLDER)
    outputs = [Path("/tmp/stdout"), Path("/tmp/stderr")]
    marks = Path("/tmp/coverage")
    marks.write_bytes(bytes(request.coverage_bytes))
    with marks.open("r+b") as file:
        os.dup2(file.fileno(), request.coverage_descriptor)
    with Path("/build/stdin").open("rb") as stdin, outputs[0].open("wb") as out, outputs[1].open("wb") as err:
        child = subprocess.Popen(
            ["/build/program", *request.arguments],
            stdin=stdin,
            stdout=out,
            stderr=err,
            cwd=_FOLDER,
            pass_fds=[request.coverage_descriptor],
            preexec_fn=lambda: _lower_limit(resource.RLIMIT_FSIZE, request.output_bytes),
        )
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"it runs past the limit of {seconds:g} s"))
    signal.setitimer(signal.ITIMER_REAL, seconds)
    _, status, usage = os.wait4(child.pid, 0)
    signal.setitimer(signal.ITIMER_REAL, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode == -signal.SIGXFSZ:
        sys.exit(f"it writes more than the limit of {request.output_bytes >> 20} MB")
    files = sorted(path for path in _FOLDER.rglob("*") if path.is_file() and not path.is_symlink())
    reached = [block for block, mark in enumerate(marks.read_bytes()) if mark]
    return child.returncode, _hash(outputs), _hash(files), usage.ru_utime + usage.ru_stime, reached


def main() -> None:
    request = SimpleNamespace(**json.load(sys.stdin))
    _lower_limit(resource.RLIMIT_AS, request.memory_bytes)
    json.dump([_run(request) for _ in range(request.times)], sys.stdout)


if __name__ == "__main__":
    main()
