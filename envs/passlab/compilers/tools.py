"""Runs a compiler's command-line tools."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from passlab.compilers.modules import PassError

_SIGNS_OF_THE_CAUSE = ("error", "undefined", "cannot")


def run_tool(command: Sequence[str | Path], stdin: bytes = b"", folder: Path | None = None) -> bytes:
    """A tool's output. Raises PassError, with the line that says why, if the tool fails."""
    done = subprocess.run(command, input=stdin, capture_output=True, cwd=folder, check=False)
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines() or [f"exit status {done.returncode}"]
        causes = (line for line in lines if any(sign in line.lower() for sign in _SIGNS_OF_THE_CAUSE))
        raise PassError(next(causes, lines[0]).replace(f"{Path(command[0]).parent}/", ""))
    return done.stdout
