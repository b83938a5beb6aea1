"""Writes to MLflow in a background thread and in order, so that training goes on while the server is down."""

import logging
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from passlab.errors import PasslabError
from passlab.tracking import store

_RETRY_SECONDS = 2.0
_TRIES = 3
_POLL_SECONDS = 0.05
_STALLED_SECONDS = 10.0
"""A write that takes longer than this is taken for a store that has stopped answering."""
_SERVER_PATIENCE_SECONDS = 600.0
_DATABASE_PATIENCE_SECONDS = 20.0

logger = logging.getLogger(__name__)


class Outbox:
    """A queue of writes. A write that fails is tried again, so each must be safe to repeat."""

    def __init__(self, ping: Callable[[], object]) -> None:
        """`ping` raises an error while the store is down."""
        self._ping = ping
        self._queue: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._write_began = time.monotonic()
        self._outage: Exception | None = None
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def post(self, write: Callable[[], object]) -> None:
        self._queue.put(write)

    def _wait_for_store(self) -> None:
        while True:
            time.sleep(_RETRY_SECONDS)
            try:
                self._ping()
            except Exception as error:
                if not self._outage:
                    logger.warning("MLflow does not answer, so its records wait here (%s)", store.cause_of(error))
                self._outage = error
            else:
                self._outage = None
                return

    def _serve(self) -> None:
        """A write is given up only when it keeps failing although the store answers."""
        while write := self._queue.get():
            self._write_began = time.monotonic()
            for attempt in range(1, _TRIES + 1):
                try:
                    write()
                    break
                except Exception as error:
                    if attempt == _TRIES:
                        self._failure = self._failure or error
                    elif not self._failure:
                        self._wait_for_store()

    def flush(self) -> None:
        """Waits for what has been posted, but only for as long as the store keeps answering."""
        flushed = threading.Event()
        began = time.monotonic()
        self.post(flushed.set)
        while not flushed.wait(_POLL_SECONDS):
            if self._outage or time.monotonic() - max(began, self._write_began) > _STALLED_SECONDS:
                return

    def close(self, hurry: bool) -> None:
        """Waits for all that was posted. Raises PasslabError if some of it could not be recorded."""
        self._queue.put(None)
        patience = _SERVER_PATIENCE_SECONDS if store.is_server() and not hurry else _DATABASE_PATIENCE_SECONDS
        if self._outage:
            logger.warning("waiting up to %d s for MLflow. After Ctrl-C, --resume records the rest", patience)
        answered_at = time.monotonic()
        while self._thread.is_alive():
            self._thread.join(_POLL_SECONDS)
            if not (outage := self._outage):
                answered_at = time.monotonic()
            elif time.monotonic() - answered_at > patience:
                self._failure = outage
                break
        if self._failure:
            cause = store.explain(self._failure).partition("\n")[0]
            raise PasslabError(
                f"not all of this sweep is recorded: {cause}\n"
                "The checkpoints hold the rest: once that is mended, the same command with --resume records it."
            )
