"""CompilerGym caps gym, grpcio and protobuf below what Ray and MLflow need, so it gets its own Python."""

import os
import subprocess
from pathlib import Path

from passlab.compilers.llvm10.installation import TOOLCHAIN
from passlab.errors import PasslabError
from passlab.system import confinement
from passlab.system.installation import Installation, install_conda_packages

VERSION = "0.2.5"
# gym 0.21's metadata is only readable by tools this old.
_BUILD_TOOLS = ("pip==23.0.1", "setuptools==65.5.0", "wheel==0.38.4")
_PACKAGES = (f"compiler_gym=={VERSION}", "numpy<1.24", "pydantic<2")


def _build(folder: Path) -> None:
    install_conda_packages(["python 3.10.* *_cpython", "pip"], folder / "python")
    # The service links against libtinfo.so.5, which cannot share a prefix with Python's ncurses.
    install_conda_packages(["ncurses ==5.9"], folder / "ncurses")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    for arguments in (_BUILD_TOOLS, ("--no-build-isolation", *_PACKAGES)):
        command = [folder / "python/bin/python", "-s", "-m", "pip", "install", "--quiet", *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)  # type: ignore[arg-type]
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2]
            raise PasslabError(f"pip could not install CompilerGym: {cause}\nCheck the network and try again.")
    # CompilerGym downloads an LLVM of its own unless it finds this marker.
    llvm = folder / "site" / "llvm-v0"
    llvm.mkdir(parents=True)
    for name in ("bin", "lib"):
        (llvm / name).symlink_to(TOOLCHAIN.ensure() / name)
    (llvm / ".unpacked").touch()


COMPILER_GYM = Installation(f"compilergym-{VERSION}", f"CompilerGym {VERSION}", _build)


def package_folder() -> Path:
    return COMPILER_GYM.ensure() / "python/lib/python3.10/site-packages/compiler_gym"


def require_confinement() -> None:
    if obstacle := confinement.obstacle():
        raise PasslabError(
            "CompilerGym's service takes commands from anyone on the network, so passlab only runs it confined.\n"
            f"Use sandbox=clang, which gives the same numbers: {obstacle}."
        )


def python_command(script: Path) -> list[str]:
    """Runs a script under CompilerGym's Python, in a network namespace that has only loopback."""
    require_confinement()
    folder = COMPILER_GYM.ensure()
    variables = {
        "HOME": "/tmp",
        "TMPDIR": "/tmp",
        "PATH": "/usr/bin:/bin",
        "COMPILER_GYM_SITE_DATA": folder / "site",
        "COMPILER_GYM_CACHE": "/tmp/cache",
        "COMPILER_GYM_TRANSIENT_CACHE": "/tmp/transient",
        "LD_PRELOAD": folder / "ncurses/lib/libtinfo.so.5",
        "OPENBLAS_NUM_THREADS": "1",
    }
    command = confinement.confined([folder, TOOLCHAIN.ensure(), script, "/etc/hosts", "/etc/passwd", "/sys"])
    command += ["--chdir", "/tmp", "--proc", "/proc"]
    for name, value in variables.items():
        command += ["--setenv", name, str(value)]
    return [*command, "--", str(folder / "python/bin/python"), "-I", str(script)]
