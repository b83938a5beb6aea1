"""Counts this machine's usable cores."""

import math
import os
from contextlib import suppress
from pathlib import Path

from cachetools import TTLCache, cached

_LOAD_SECONDS = 0.05


def core_count(most: float = math.inf) -> int:
    """The cores that this process may use, which in a container can be far fewer than it sees."""
    with suppress(OSError, ValueError):  # no cgroup, or no quota
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        most = min(most, math.ceil(int(quota) / int(period)))
    return int(max(1, min(most, len(os.sched_getaffinity(0)))))


@cached(TTLCache(1, _LOAD_SECONDS))
def has_core_to_spare() -> bool:
    """Whether this process and the one that it waits for can each have a core, with no other process kept waiting."""
    runnable = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
    return core_count() >= max(runnable, 2)
