"""Talks to MLflow in the background and in order, so that training goes on while the server is away."""

import logging
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from passlab.errors import PasslabError
from passlab.tracking.store import artifact_root

_RETRY_SECONDS, _TRIES = 2.0, 3
# How long the end of a sweep waits for a server that is away, and for a database of this machine's.
_SERVER_SECONDS, _DATABASE_SECONDS = 600.0, 20.0

logger = logging.getLogger(__name__)


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:300]


class Outbox:
    """What is posted must be safe to do again."""

    def __init__(self, ping: Callable[[], object]) -> None:
        """`ping` raises an error while the server is away."""
        self._ping = ping
        self._queue: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._away: tuple[float, Exception] | None = None
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        self.post = self._queue.put

    def _wait_for_server(self) -> None:
        while True:
            time.sleep(_RETRY_SECONDS)
            try:
                self._ping()
            except Exception as error:
                if not self._away:
                    logger.warning("MLflow does not answer, so its records wait here (%s)", _cause(error))
                self._away = self._away or (time.monotonic(), error)
            else:
                self._away = None
                return

    def _serve(self) -> None:
        """An action is given up only when it keeps failing although the server answers."""
        while action := self._queue.get():
            for attempt in range(1, _TRIES + 1):
                try:
                    action()
                    break
                except Exception as error:
                    if attempt == _TRIES:
                        self._failure = self._failure or error
                    elif not self._failure:
                        self._wait_for_server()

    def close(self, hurry: bool) -> None:
        """Waits for all that was posted. Raises PasslabError if some of it could not be recorded."""
        self._queue.put(None)
        patience = _DATABASE_SECONDS if hurry or artifact_root() else _SERVER_SECONDS
        began = time.monotonic()
        while self._thread.is_alive():
            self._thread.join(0.2)
            if (away := self._away) and time.monotonic() - max(away[0], began) > patience:
                self._failure = away[1]
                break
        if self._failure:
            raise PasslabError(
                f"MLflow has not recorded all of this sweep ({_cause(self._failure)}).\n"
                "The checkpoints hold the rest: once that is mended, the same command with --resume records it."
            )
