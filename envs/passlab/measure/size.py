"""Turns a module into machine code."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from passlab.builds.elf import MAGIC, read_image
from passlab.compilers.llvm10 import installation
from passlab.compilers.modules import PassError
from passlab.programs.program import Program


def run_tool(command: Sequence[str | Path], stdin: bytes = b"", folder: Path | None = None) -> bytes:
    """A tool's output. Raises PassError, with the line that says why, if the tool fails."""
    done = subprocess.run(command, input=stdin, capture_output=True, cwd=folder, check=False)
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines() or [f"exit status {done.returncode}"]
        causes = (line for line in lines if any(s in line.lower() for s in ("error", "undefined", "cannot")))
        raise PassError(next(causes, lines[0]).replace(f"{installation.tool('')}/", ""))
    return done.stdout


def machine_code(bitcode: bytes) -> bytes:
    """A position-independent object. What the current toolchain builds is one already."""
    if bitcode.startswith(MAGIC):
        return bitcode
    return run_tool([installation.tool("llc"), "-filetype=obj", "-relocation-model=pic", "-o", "-"], bitcode)


def object_size(bitcode: bytes, program: Program | None = None) -> int:
    """Bytes that the object adds to an image: its code, data and unwind tables."""
    if (code := machine_code(bitcode)).startswith(MAGIC):
        return read_image(code).size
    text, data, *_ = run_tool([installation.tool("llvm-size"), "--format=berkeley", "-"], code).splitlines()[1].split()
    return int(text) + int(data)
