"""Counts this machine's usable cores."""

import math
import os
from contextlib import suppress
from pathlib import Path


def core_count(most: float = math.inf) -> int:
    """The cores that this process may use, which in a container can be far fewer than it sees."""
    with suppress(OSError, ValueError):  # no cgroup, or no quota
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        most = min(most, math.ceil(int(quota) / int(period)))
    return int(max(1, min(most, len(os.sched_getaffinity(0)))))
