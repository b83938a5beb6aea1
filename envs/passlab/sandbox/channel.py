"""Pickled messages over a socket. `multiprocessing.Connection` would make twice as many system calls."""

import pickle
import socket
import struct
from typing import Any

_HEADER = struct.Struct("Q")
_FIRST_READ = 1 << 16


class Channel:
    """The two sides must alternate request and reply: a read assumes that at most one message is waiting."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection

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
