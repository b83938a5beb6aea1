"""Runs the pinned clang and opt on text."""

from passlab.compilers.llvm22.installation import PINNED
from passlab.compilers.tools import run_tool


def run_pinned(tool: str, arguments: list[str], text: str) -> bytes:
    """Gives `text` to the tool as its input file, and returns its output file. Raises PassError if it fails."""
    return run_tool([PINNED.ensure() / "bin" / tool, *arguments, "-o", "-", "-"], text.encode())
