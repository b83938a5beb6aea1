"""LLVM and clang 10.0.0, with the headers and libraries that make a C file the same module everywhere."""

import platform
from pathlib import Path

from passlab.errors import PasslabError
from passlab.system.installation import Installation, install_conda_packages

VERSION = "10.0.0"
TARGET = "x86_64-conda-linux-gnu"
_GCC = "9.4.0"  # clang 10 rejects 9.5's <valarray>
_PACKAGES = (
    # This build exactly: llvm/memory.py knows its data layout.
    f"libllvm10 =={VERSION} hc9558a2_0",
    f"llvm-tools =={VERSION}",
    f"clang =={VERSION}",
    f"clangxx =={VERSION}",
    "sysroot_linux-64 ==2.28",
    f"libgcc-devel_linux-64 =={_GCC}",
    f"libstdcxx-devel_linux-64 =={_GCC}",
    "ld_impl_linux-64 2.46.*",
)


def _build(prefix: Path) -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise PasslabError(f"LLVM {VERSION} needs x86-64 Linux, and this is {platform.platform()}")
    install_conda_packages(_PACKAGES, prefix)


TOOLCHAIN = Installation(f"llvm-{VERSION}", f"LLVM {VERSION}", _build)


def tool(name: str) -> Path:
    """A program of the toolchain, such as `opt`."""
    return TOOLCHAIN.ensure() / "bin" / name


def library(name: str) -> Path:
    return TOOLCHAIN.ensure() / "lib" / f"lib{name}.so"


def compile_command(cxx: bool) -> list[str]:
    """clang, seeing only the pinned headers."""
    root = TOOLCHAIN.ensure() / TARGET
    command = [str(tool("clang")), "--target=x86_64-unknown-linux-gnu", f"--sysroot={root / 'sysroot'}"]
    if cxx:
        headers = root / "include" / "c++" / _GCC
        command += ["-nostdinc++", f"-isystem{headers}", f"-isystem{headers / TARGET}"]
    return command


def link_command() -> list[str]:
    """clang as a linker of C or C++ objects, using only the pinned start-up files and libraries."""
    prefix = TOOLCHAIN.ensure()
    gcc = prefix / "lib" / "gcc" / TARGET / _GCC
    return [
        *compile_command(cxx=False),
        "--driver-mode=g++",
        f"-B{gcc}",
        f"-L{gcc}",
        f"-fuse-ld={tool(f'{TARGET}-ld')}",
        "-static-libgcc",
        "-static-libstdc++",
    ]
