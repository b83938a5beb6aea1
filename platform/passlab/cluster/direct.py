"""A Unix socket to a host on the caller's own node.

A call to a Ray actor takes over a millisecond, which is more than an environment's step on a small program does.
"""

import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from passlab.sandbox.channel import Channel

_POLL_MILLISECONDS = 200


def _answer(connection: socket.socket, handle: Callable[[Any], Any]) -> None:
    channel = Channel(connection)
    with connection, suppress(EOFError, OSError):
        while True:
            request = channel.receive()
            try:
                reply = handle(request)
            except Exception as error:
                reply = error
            channel.send(reply)


def _accept(server: socket.socket, handle: Callable[[Any], Any]) -> None:
    while True:
        threading.Thread(target=_answer, args=(server.accept()[0], handle), daemon=True).start()


def serve(parent: Path, handle: Callable[[Any], Any]) -> str:
    """Answers requests until the process ends. Gives the socket's path, in a new folder that is the user's alone."""
    path = f"{tempfile.mkdtemp(prefix='', dir=parent)}/s"  # A socket's path is limited to about 100 bytes.
    server = socket.socket(socket.AF_UNIX)
    server.bind(path)
    server.listen()
    threading.Thread(target=_accept, args=(server, handle), daemon=True).start()
    return path


class DirectClient:
    """Threads may share one. Each request that is under way has a connection of its own."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._idle: list[Channel] = []

    def _connection(self) -> Channel:
        with suppress(IndexError):
            return self._idle.pop()
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(self.path)
        except OSError:
            connection.close()
            raise
        return Channel(connection)

    def request(self, message: object, still_wanted: Callable[[], bool]) -> Any:
        """The reply, which is an exception if the handler raised one.

        Raises OSError or EOFError if the host cannot be reached, or if `still_wanted` turns false during a long wait.
        """
        channel = self._connection()
        try:
            channel.send(message)
            while not channel.has_message(_POLL_MILLISECONDS):
                if not still_wanted():
                    raise TimeoutError
            reply = channel.receive()
        except BaseException:
            channel.socket.close()  # Its reply would be taken for the next request's.
            raise
        self._idle.append(channel)
        return reply

    def __del__(self) -> None:
        for channel in self._idle:
            channel.socket.close()
