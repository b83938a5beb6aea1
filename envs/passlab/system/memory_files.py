"""Files that live in memory. conda's Pythons are built without `os.memfd_create`, so it comes from the C library."""

import ctypes
import os
from typing import BinaryIO

_CLOSE_ON_EXEC = 1
_library = ctypes.CDLL(None, use_errno=True)


def memory_file() -> BinaryIO:
    """For reading what others write to its descriptor."""
    if (descriptor := _library.memfd_create(b"passlab", _CLOSE_ON_EXEC)) < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return os.fdopen(descriptor, "rb")
