"""Joins the user's Ray cluster, or starts a private one that listens on loopback and contacts nothing."""

import logging
import os
import secrets
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from passlab import paths
from passlab.cluster.keeper import kept
from passlab.errors import PasslabError
from passlab.files import write_whole
from passlab.system.cores import core_count

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",  # or a stray call could start a Ray without these settings
}
_PRIVATE = {
    # Despite its name, this is what binds Ray to 127.0.0.1 on Linux.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Or the sandboxes run at the lowest priority, and any other work on the machine starves them.
    "RAY_worker_niceness": "0",
    # Loopback is shared with the machine's other users.
    "RAY_AUTH_MODE": "token",
}


def users_cluster() -> str:
    address = os.environ.get("RAY_ADDRESS", "")
    return "" if address == "local" else address


def configure() -> None:
    """Sets what Ray reads when it is imported, so it has to come first."""
    os.environ.update(_ALWAYS)
    if users_cluster():
        return
    if "ray" in sys.modules and any(os.environ.get(name) != value for name, value in _PRIVATE.items()):
        raise PasslabError(
            "Ray was imported too early to be confined to loopback: call passlab.cluster.local.configure() "
            "before importing it, or start Ray yourself and set RAY_ADDRESS"
        )
    os.environ.update(_PRIVATE)
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))


def _ray_home() -> Path:
    """Ray queries cloud metadata addresses at start-up unless its home folder holds this file."""
    home = paths.cache() / "ray-home"
    home.mkdir(exist_ok=True)
    write_whole(home / "ray_bootstrap_config.yaml", b"{}\n")
    return home


def _start_head(stack: ExitStack) -> Callable[[], str]:
    environment = os.environ | {
        "HOME": str(_ray_home()),
        "PASSLAB_HOME": str(paths.home()),
        "PASSLAB_CACHE": str(paths.cache()),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    log = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
    command = [sys.executable, "-P", "-m", "passlab.cluster.head", str(core_count())]
    head = stack.enter_context(kept(command, environment, stdout=subprocess.PIPE, stderr=log))

    def address() -> str:
        if head.stdout and (line := head.stdout.readline().strip()):
            return line
        log.seek(0)
        raise PasslabError(f"Ray did not start: {log.read().strip().splitlines()[-1:]}; run `passlab doctor`")

    return address


@contextmanager
def ray_session(meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Connects this process to Ray, unless it is. `meanwhile` is called while a private instance starts."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        meanwhile()
        yield
        return
    configure()
    with ExitStack() as stack:
        address = users_cluster if users_cluster() else _start_head(stack)
        meanwhile()
        import ray

        # Ray starts its workers through a shell, and does not quote the interpreter's path.
        quoted = shlex.quote(sys.executable)
        workers = {"py_executable": quoted} if quoted != sys.executable and not users_cluster() else None
        try:
            ray.init(address(), runtime_env=workers, log_to_driver=False, logging_level=logging.CRITICAL)
        except ConnectionError as error:
            raise PasslabError(f"cannot reach Ray: {error}\nCheck RAY_ADDRESS, or unset it.") from None
        stack.callback(ray.shutdown)
        yield
