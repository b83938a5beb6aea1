"""The pinned LLVM 22: libLLVM, clang and opt. `toolchain: current` uses the same clang."""

from pathlib import Path

from passlab.system.installation import Installation, install_conda_packages

VERSION = "22.1.0"
MAJOR = int(VERSION.partition(".")[0])


def _build(prefix: Path) -> None:
    install_conda_packages([f"clang-{MAJOR} =={VERSION}", f"llvm-tools-{MAJOR} =={VERSION}"], prefix)
    for name, target in (("clang", "clang"), ("clang++", "clang"), ("opt", "opt")):
        (prefix / "bin" / name).symlink_to(f"{target}-{MAJOR}")
    # With this file clang uses the machine's own headers and libraries, as the rest of a user's build does.
    (prefix / "bin" / "x86_64-conda-linux-gnu.cfg").write_text("--target=x86_64-linux-gnu\n")


PINNED = Installation(f"clang-{VERSION}", f"clang {VERSION}", _build)


def tool(name: str) -> Path:
    """A program of the toolchain, such as `opt`."""
    return PINNED.ensure() / "bin" / f"{name}-{MAJOR}"


def library() -> Path:
    return PINNED.ensure() / "lib" / f"libLLVM-{MAJOR}.so"
