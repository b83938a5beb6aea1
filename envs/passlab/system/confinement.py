"""Runs a command with no network and no view of the user's files, through bubblewrap."""

import functools
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from passlab.system.installation import Installation, install_conda_packages

_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives")

BUBBLEWRAP = Installation(
    "bubblewrap-0.11", "bubblewrap", functools.partial(install_conda_packages, ["bubblewrap 0.11.*"])
)


def _command(bwrap: str, readable: Iterable[str | Path] = (), scratch_bytes: int = 1 << 30) -> list[str]:
    command = [bwrap, "--unshare-all", "--die-with-parent", "--new-session"]
    command += ["--cap-drop", "ALL", "--clearenv", "--dev", "/dev"]
    # Before the other mounts, or it would hide those that lie under /tmp.
    command += ["--size", str(scratch_bytes), "--tmpfs", "/tmp"]
    for path in map(str, (*_SYSTEM, *readable)):
        command += ["--ro-bind-try", path, path]
    return command


def _refusal(bwrap: str) -> str:
    done = subprocess.run([*_command(bwrap), "--", "/bin/true"], capture_output=True, text=True, check=False)
    return (done.stderr.strip() or f"exit status {done.returncode}") if done.returncode else ""


@functools.cache
def _find_bwrap() -> tuple[str, str]:
    """A bubblewrap, and why it does not work, or "" if it does.

    Ubuntu's AppArmor may let only the system's own bubblewrap create namespaces.
    """
    pinned = str(BUBBLEWRAP.ensure() / "bin" / "bwrap")
    refusal = _refusal(pinned)
    if refusal and (own := shutil.which("bwrap")) and not _refusal(own):
        return own, ""
    return pinned, refusal


def confined(readable: Iterable[str | Path] = (), scratch_bytes: int = 1 << 30) -> list[str]:
    """The start of a command line. More of bubblewrap's options may follow, then `--` and the command.

    The command has an empty /tmp of its own, and can read the system's programs and libraries.
    """
    return _command(_find_bwrap()[0], readable, scratch_bytes)


def obstacle() -> str:
    """Why nothing can be confined on this machine, or "" if it can."""
    if not (refusal := _find_bwrap()[1]):
        return ""
    return (
        f"this kernel does not let passlab create namespaces ({refusal}); install your system's bubblewrap, or allow "
        "user namespaces (sysctls user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns)"
    )
