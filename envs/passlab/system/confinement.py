"""Runs a command with no network and no view of the user's files, through bubblewrap."""

import functools
import subprocess
from collections.abc import Iterable
from pathlib import Path

from passlab.compilers.llvm10 import installation

_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives")


def confined(readable: Iterable[str | Path] = (), scratch_bytes: int = 1 << 30) -> list[str]:
    """The start of a command line. More of bubblewrap's options may follow, then `--` and the command.

    The command has an empty /tmp of its own, and can read the system's programs and libraries.
    """
    command = [str(installation.tool("bwrap")), "--unshare-all", "--die-with-parent", "--new-session"]
    command += ["--cap-drop", "ALL", "--clearenv", "--dev", "/dev"]
    # Before the other mounts, or it would hide those that lie under /tmp.
    command += ["--size", str(scratch_bytes), "--tmpfs", "/tmp"]
    for path in map(str, (*_SYSTEM, *readable)):
        command += ["--ro-bind-try", path, path]
    return command


@functools.cache
def obstacle() -> str:
    """Why nothing can be confined on this machine, or "" if it can."""
    done = subprocess.run([*confined(), "--", "/bin/true"], capture_output=True, text=True, check=False)
    if not done.returncode:
        return ""
    return (
        f"this kernel does not let passlab create namespaces ({done.stderr.strip()}); allow unprivileged "
        "user namespaces (see the sysctls user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns)"
    )
