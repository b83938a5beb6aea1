"""The checks behind `passlab doctor`."""

import platform
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

from passlab import paths
from passlab.builds.commands import identify
from passlab.cluster.local import users_cluster
from passlab.compilers.clang.installation import CURRENT, path_of
from passlab.compilers.compilergym.installation import COMPILER_GYM
from passlab.compilers.jobs import Job, Setup
from passlab.compilers.llvm10.installation import TOOLCHAIN
from passlab.compilers.llvm22.installation import PINNED
from passlab.compilers.loading import load_programs
from passlab.compilers.toolchains import find_toolchain
from passlab.errors import PasslabError
from passlab.measure.replay import replay
from passlab.programs.catalogue import datasets
from passlab.programs.program import DEFAULT_TOOLCHAIN
from passlab.sandbox.sandbox import Limits, Sandbox
from passlab.system import confinement
from passlab.system.installation import Installation
from passlab.tracking import store

State = Literal["ok", "absent", "limited", "broken"]
_FREE_BYTES = 1 << 30


class Finding(NamedTuple):
    check: str
    state: State
    detail: str


def _machine() -> tuple[State, str]:
    found = f"{platform.system()} on {platform.machine()}, Python {platform.python_version()}"
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "broken", f"{found}: LLVM 10 needs x86-64 Linux, so use such a machine or container"
    return "ok", found


def _libraries() -> tuple[State, str]:
    try:
        return "ok", ", ".join(f"{n} {metadata.version(n)}" for n in ("passlab", "ray", "mlflow", "evosax", "numba"))
    except metadata.PackageNotFoundError as error:
        return "broken", f"{error.name} is missing: install passlab again with pip"


def _folder(find: Callable[[], Path], variable: str) -> tuple[State, str]:
    try:
        tempfile.TemporaryFile(dir=(folder := find())).close()
    except OSError as error:
        return "broken", f"cannot write there ({error}): set {variable} to a folder of yours"
    if (free := shutil.disk_usage(folder).free) < _FREE_BYTES:
        return "limited", f"{folder} has only {free >> 20} MB free: make room, or set {variable}"
    return "ok", f"{folder} ({free >> 30} GB free)"


def _sandbox(installation: Installation, kind: str, toolchain: str = DEFAULT_TOOLCHAIN) -> tuple[State, str]:
    if not installation.installed:
        interrupted = "an install was interrupted; " if installation.folder.exists() else ""
        return "absent", f"{interrupted}{installation.title} installs itself on first use"
    if kind == "compilergym" and (obstacle := confinement.obstacle()):
        return "limited", f"it is installed, but is refused here: {obstacle}"
    try:
        with Sandbox(Limits(toolchains=(toolchain,))) as sandbox:
            [program] = load_programs(["builtin-test/lru_cache"], sandbox, toolchain=toolchain)
            sequence = find_toolchain(toolchain).actions.numbers_of(["sroa"])
            job = Job(partial(replay, sequence, True), program, Setup(kind))
            result = sandbox.run([job])[0].unwrap()
    except (PasslabError, OSError) as error:
        cause = str(error).removesuffix(": run `passlab doctor`")
        return "broken", f"{cause}; delete {installation.folder} and it will install itself again"
    if result.checked != "ran":
        return "limited", f"it optimises, but a test program was {result.note}"
    return "ok", f"{installation.title} in {installation.folder} optimised and ran a test program"


def _current_clang() -> tuple[State, str]:
    if not PINNED.installed:
        return "absent", f"{PINNED.title} installs itself on first use"
    if not identify([path := path_of(CURRENT)])[0]:
        return "broken", f"{path} does not run; delete {PINNED.folder} and it will install itself again"
    return "ok", path


def _confinement() -> tuple[State, str]:
    if not confinement.BUBBLEWRAP.installed:
        return "absent", "bubblewrap installs itself on first use"
    if obstacle := confinement.obstacle():
        return "limited", f"results are only verified, and sandbox=compilergym is refused: {obstacle}"
    return "ok", "programs and CompilerGym run with no network"


def _datasets() -> tuple[State, str]:
    return "ok", ", ".join(name for name, dataset in datasets().items() if dataset.installed)


def _tracking() -> tuple[State, str]:
    if store.users_uri():
        store.connect()
    return "ok", store.location()


def _finding(name: str, check: Callable[[], tuple[State, str]]) -> Finding:
    try:
        return Finding(name, *check())
    except (PasslabError, OSError) as error:
        return Finding(name, "broken", str(error))


def diagnose(install: bool, everything: bool = False) -> list[Finding]:
    installations = [TOOLCHAIN, confinement.BUBBLEWRAP] if install or everything else []
    for installation in installations + ([PINNED, COMPILER_GYM] if everything else []):
        installation.ensure()
    checks: dict[str, Callable[[], tuple[State, str]]] = {
        "machine": _machine,
        "libraries": _libraries,
        "home": partial(_folder, paths.home, "PASSLAB_HOME"),
        "cache": partial(_folder, paths.cache, "PASSLAB_CACHE"),
        "clang sandbox": partial(_sandbox, TOOLCHAIN, "clang"),
        "current clang": _current_clang,
        "llvm-22 sandbox": partial(_sandbox, PINNED, "clang", "llvm-22"),
        "confinement": _confinement,
        "compilergym sandbox": partial(_sandbox, COMPILER_GYM, "compilergym"),
        "datasets": _datasets,
        "MLflow": _tracking,
        "Ray": lambda: ("ok", users_cluster() or "each sweep starts a private instance on loopback"),
    }
    # Each sandbox's check waits for processes of its own, so the checks run side by side.
    with ThreadPoolExecutor(len(checks)) as threads:
        return list(threads.map(_finding, checks, checks.values()))
