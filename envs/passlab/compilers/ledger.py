"""A few bytes that a sandbox shares with its parent, so that the parent knows what it died or hung on."""

import ctypes
import mmap
import os
from typing import Self

IDLE = -1
# A pass that kills the sandbox: (the program's digest, the key of the module that it ran on, its action).
Crash = tuple[str, int, int]


class Ledger(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64) for name in ("beats", "passes", "job", "key", "action", "starting", "pass_seconds")
    )
    beats: int
    """Rises whenever the sandbox makes progress."""
    passes: int
    """How many passes the sandbox has run."""
    job: int
    """The index of the job under way in its batch."""
    key: int
    """The key of the module that the pass under way is running on."""
    action: int
    """The pass under way, or IDLE."""
    starting: int
    """Not 0 while a toolchain is being loaded, which has no deadline."""
    pass_seconds: int
    """If not 0, the CPU seconds that one pass of the job under way may take. The deadline applies as well."""

    @classmethod
    def attach(cls, descriptor: int) -> Self:
        os.ftruncate(descriptor, ctypes.sizeof(cls))
        return cls.from_buffer(mmap.mmap(descriptor, ctypes.sizeof(cls)))
