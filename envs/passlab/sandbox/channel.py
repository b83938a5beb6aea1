"""Pickled messages over a socket. `multiprocessing.Connection` would make twice as many system calls."""

import os
import pickle
import select
import socket
import struct
from time import perf_counter
from typing import Any

from passlab.system.cores import has_core_to_spare

_HEADER = struct.Struct("Q")
_FIRST_READ = 1 << 16


class Channel:
    """The two sides must alternate request and reply: a read assumes that at most one message is waiting."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)

    def has_message(self, milliseconds: float) -> bool:
        """Waits at most this long for a message, or for the other side to go."""
        return bool(self._poll.poll(milliseconds))

    def stay_awake(self, seconds: float) -> None:
        """Watches for a message for a moment without sleeping, since waking a core takes as long as a small pass."""
        if not has_core_to_spare():
            return
        end = perf_counter() + seconds
        while not self.has_message(0) and perf_counter() < end:
            os.sched_yield()

    def send(self, message: object) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self.socket.sendall(_HEADER.pack(len(data)) + data)

    def receive_bytes(self) -> memoryview:
        """Raises EOFError if the other side has gone."""
        data = self.socket.recv(_FIRST_READ)
        if len(data) < _HEADER.size:
            raise EOFError
        size = _HEADER.size + _HEADER.unpack_from(data)[0]
        if len(data) == size:
            return memoryview(data)[_HEADER.size :]
        whole = memoryview(bytearray(size))
        filled = len(data)
        whole[:filled] = data
        while filled < size:
            if not (count := self.socket.recv_into(whole[filled:])):
                raise EOFError
            filled += count
        return whole[_HEADER.size :]

    def receive(self) -> Any:
        return pickle.loads(self.receive_bytes())
