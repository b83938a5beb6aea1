"""Joins the user's Ray cluster, or starts a private one that listens on loopback and contacts nothing."""

import gc
import logging
import os
import secrets
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from passlab import paths, plugin_files
from passlab.cluster.watchdog import watched
from passlab.errors import InputError, PasslabError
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
    # Without this the sandboxes run at the lowest priority, and any other work on the machine starves them.
    "RAY_worker_niceness": "0",
    # Loopback is shared with the machine's other users.
    "RAY_AUTH_MODE": "token",
}
# On a loaded machine, Ray's processes take longer to start than its own limits allow.
_PATIENT = {
    "RAY_gcs_server_port_wait_time_s": "300",
    "RAY_raylet_start_wait_time_s": "300",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
}
# Some of those limits cannot be raised, so a start that passes one is tried again.
_START_ATTEMPTS = 5
_CONNECT_SECONDS = 10
_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"

logger = logging.getLogger(__name__)
_in_private_session = False


def users_cluster() -> str:
    """The address in RAY_ADDRESS, or nothing if passlab is to start its own Ray."""
    address = os.environ.get("RAY_ADDRESS", "")
    return "" if address == "local" else address


def _is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def is_private() -> bool:
    """Whether `ray_session` uses an instance of passlab's own, whose processes therefore see this machine's files."""
    return _in_private_session if _is_connected() else not users_cluster()


def configure() -> None:
    """Sets the variables that Ray reads when it is imported, so it must be called before that."""
    if _is_connected():
        return
    os.environ.update(_ALWAYS)
    # In a notebook Ray asks for ipywidgets, which passlab's table of trials does not need.
    logging.getLogger("ray.widgets.util").setLevel(logging.WARNING)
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
    """A home folder for Ray, which queries cloud metadata addresses at start-up unless it finds this file there."""
    home = paths.cache() / "ray-home"
    home.mkdir(exist_ok=True)
    write_whole(home / "ray_bootstrap_config.yaml", b"{}\n")
    return home


@contextmanager
def _private_ray(meanwhile: Callable[[], object]) -> Iterator[str]:
    """Runs a Ray instance for the length of the block, and gives its address."""
    command = [sys.executable, "-P", "-m", "passlab.cluster.head", str(core_count())]
    environment = {
        **_PATIENT,
        **os.environ,
        "HOME": str(_ray_home()),
        "PASSLAB_HOME": str(paths.home()),
        "PASSLAB_CACHE": str(paths.cache()),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    for attempt in range(1, _START_ATTEMPTS + 1):
        with (
            tempfile.TemporaryFile("w+") as log,
            watched(command, environment, stdout=subprocess.PIPE, stderr=log) as head,
        ):
            if attempt == 1:
                meanwhile()
            if head.stdout and (address := head.stdout.readline().strip()):
                yield address
                return
            log.seek(0)
            cause = log.read().strip().rpartition("\n")[2]
        if not any(words in cause.lower() for words in ("timed out", "timeout")):
            raise PasslabError(f"Ray did not start: {cause}\nCheck that /tmp has free space, and run `passlab doctor`.")
        logger.warning("Ray timed out while starting (attempt %d of %d)", attempt, _START_ATTEMPTS)
    raise PasslabError(
        f"Ray timed out each time that it was started, with a load of {os.getloadavg()[0]:.0f} on "
        f"{core_count()} cores: try again when the machine is less busy"
    )


def _check_listening(address: str) -> None:
    """Ray itself retries a closed address for a long time, and then blames the token."""
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if url.scheme.startswith("http"):
            raise ValueError("that is the Jobs API, which `passlab submit` uses")
        if url.port:  # `auto` has none, and Ray looks for a cluster on this machine
            socket.create_connection((url.hostname, url.port), _CONNECT_SECONDS).close()
    except ValueError as error:
        raise InputError(f"RAY_ADDRESS must be the head's HOST:PORT, such as head:6379 ({error})") from None
    except OSError as error:
        raise PasslabError(
            f"nothing answers at RAY_ADDRESS, {address} ({error.strerror or error}).\n"
            "Start the cluster, or unset RAY_ADDRESS to run on this machine."
        ) from None


def _connect(address: str) -> None:
    import ray
    from ray.exceptions import AuthenticationError

    # Ray starts its workers through a shell, and does not quote the interpreter's path.
    quoted = shlex.quote(sys.executable)
    runtime_env: dict[str, object] = {}
    if not users_cluster() and quoted != sys.executable:
        runtime_env["py_executable"] = quoted
    is_submitted = _JOB_CONFIG in os.environ  # Such a job has brought the user's code along.
    if users_cluster() and not is_submitted and (modules := plugin_files.top_level_paths()):
        runtime_env["py_modules"] = modules
    try:
        ray.init(address, runtime_env=runtime_env, log_to_driver=False, logging_level=logging.CRITICAL)
    except AuthenticationError:
        raise PasslabError(
            f"the Ray cluster at {address} wants its token: set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN"
        ) from None
    except ConnectionError as error:
        raise PasslabError(f"cannot reach Ray: {error}\nCheck RAY_ADDRESS, or unset it.") from None


def _disconnect() -> None:
    """Ray ends the whole process if another thread frees one of its objects meanwhile, so the collector is paused."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        sys.modules["ray"].shutdown()
    finally:
        if was_collecting:
            gc.enable()


@contextmanager
def ray_session(meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Connects this process to Ray for the length of the block, unless it is connected already.

    `meanwhile` is other start-up work, which is done while a private instance starts.
    """
    global _in_private_session
    if _is_connected():
        meanwhile()
        yield
        return
    configure()
    with ExitStack() as stack:
        if address := users_cluster():
            _check_listening(address)
            meanwhile()
        else:
            address = stack.enter_context(_private_ray(meanwhile))
        _connect(address)
        stack.callback(_disconnect)
        _in_private_session = not users_cluster()
        try:
            yield
        finally:
            _in_private_session = False
