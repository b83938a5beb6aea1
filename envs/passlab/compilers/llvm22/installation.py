"""The pinned LLVM 22: libLLVM, clang and opt. It is the installation that `toolchain: current` uses."""

from pathlib import Path

from passlab.compilers.clang import installation as clang

VERSION = clang.VERSION
MAJOR = int(VERSION.partition(".")[0])


def tool(name: str) -> Path:
    """A program of the toolchain, such as `opt`."""
    return clang.PINNED.ensure() / "bin" / f"{name}-{MAJOR}"


def library() -> Path:
    return clang.PINNED.ensure() / "lib" / f"libLLVM-{MAJOR}.so"
