"""Serves CompilerGym's environments over a socket. Runs under CompilerGym's Python 3.10, without passlab."""

import hashlib
import sys
from multiprocessing.connection import Connection
from typing import Any

import compiler_gym
import networkx
from compiler_gym.datasets import Benchmark


class Bridge:
    """Environments by number, all on one service."""

    def __init__(self) -> None:
        self._first: Any = None
        self._envs: dict[int, Any] = {}
        self._idle: list[Any] = []

    def open(self, number: int, bitcode: bytes) -> None:
        uri = f"benchmark://passlab/{hashlib.sha256(bitcode).hexdigest()}"
        benchmark = Benchmark.from_file_contents(uri, bitcode)
        if self._first is None:
            self._first = compiler_gym.make("llvm-v0", benchmark=benchmark)
            self._first.reset()
        env = self._idle.pop() if self._idle else self._first.fork()  # a fork shares the service
        env.reset(benchmark=benchmark)
        self._envs[number] = env

    def release(self, numbers: list[int]) -> None:
        self._idle += [self._envs.pop(number) for number in numbers if number in self._envs]

    def step(self, number: int, action: int) -> None:
        _, _, done, info = self._envs[number].step(action)
        if done:
            raise RuntimeError(info.get("error_details", "the episode ended"))

    def observe(self, number: int, *spaces: str) -> list[Any]:
        values, _, done, info = self._envs[number].multistep([], observation_spaces=spaces)
        if done:
            raise RuntimeError(info.get("error_details", "the episode ended"))
        return [_plain(value) for value in values]


def _plain(value: Any) -> Any:
    """As built-in types, since the two sides have different versions of NumPy and NetworkX."""
    if isinstance(value, networkx.Graph):
        return list(value.nodes(data=True)), list(value.edges(data=True))
    return value.tolist() if hasattr(value, "tolist") else value


def main() -> None:
    connection = Connection(int(sys.argv[1]))
    bridge = Bridge()
    while True:
        released, method, *arguments = connection.recv()
        try:
            bridge.release(released)
            connection.send((getattr(bridge, method)(*arguments), ""))
        except Exception as error:
            connection.send((None, f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    main()
