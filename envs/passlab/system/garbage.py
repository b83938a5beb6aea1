"""The garbage collector's setting in the processes that passlab owns."""

import gc

_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000


def collect_seldom() -> None:
    """A full collection walks the libraries' millions of long-lived objects, and meanwhile a whole pool waits."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
