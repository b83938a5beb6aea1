"""A module that lives in CompilerGym's service. Only sandboxes import this."""

import itertools
import subprocess
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import numpy as np

from passlab.compilers.compilergym.installation import python_command
from passlab.compilers.features import Features
from passlab.compilers.llvm10.module import JUDGED_PASSES, LlvmModule
from passlab.compilers.modules import Level, Module, PassError
from passlab.compilers.passes import PASSES
from passlab.errors import PasslabError
from passlab.system import clock


class _Bridge:
    """The confined process. It dies with the sandbox, and takes the service with it."""

    current: _Bridge | None = None

    def __init__(self) -> None:
        command = python_command(Path(__file__).with_name("bridge.py"))
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen([*command, str(theirs.fileno())], pass_fds=[theirs.fileno()])
        self.released: list[int] = []

    def call(self, method: str, *arguments: object) -> Any:
        released = self.released
        self.released = []
        try:
            self._connection.send((released, method, *arguments))
            with clock.waiting():
                value, error = self._connection.recv()
        except EOFError, OSError:
            value = None
            error = "its process ended"
        if error:
            # An error may mean that the service died, with every module in it. They reopen themselves.
            self._process.kill()
            self._process.wait()
            _Bridge.current = None
            raise PassError(f"CompilerGym failed: {' '.join(error.split())[:300]}")
        return value


class CompilerGymModule(Module):
    _numbers = itertools.count()

    def __init__(self, bitcode: bytes, names: bool = True) -> None:
        self._bitcode = bitcode
        self._number = next(self._numbers)
        self._actions: list[int] = []
        self._bridge: _Bridge | None = None

    def _call(self, method: str, *arguments: object) -> Any:
        try:
            return self._attempt(method, *arguments)
        except PassError:  # the service may have been killed, through no fault of this module
            return self._attempt(method, *arguments)

    def _attempt(self, method: str, *arguments: object) -> Any:
        bridge = _Bridge.current = _Bridge.current or _Bridge()
        if bridge is not self._bridge:
            bridge.call("open", self._number, self._bitcode)
            self._bridge = bridge
            for action in self._actions:
                bridge.call("step", self._number, action)
        return bridge.call(method, self._number, *arguments)

    def run(self, action: int) -> None:
        try:
            self._call("step", action)
        except PassError as error:
            raise PassError(f"{PASSES[action]}: {error}") from None
        self._actions.append(action)

    def run_and_judge(self, action: int, strict: bool) -> str:
        """CompilerGym cannot give a second opinion, so a module in this process follows the same passes to give one."""
        fault = ""
        if action in JUDGED_PASSES:
            twin = LlvmModule(self._bitcode)
            for earlier in self._actions:
                twin.run(earlier)
            fault = twin.run_and_judge(action, strict)
        self.run(action)
        return fault

    def optimized(self, level: Level, to_ship: bool = False) -> Module:
        return LlvmModule(self._bitcode).optimized(level, to_ship)

    def features(self) -> Features:
        return np.concatenate(self._call("observe", "Autophase", "InstCount"), dtype=np.int32)

    def baseline(self, level: Level) -> int:
        return int(self._call("observe", f"IrInstructionCount{level}")[0])

    def verify(self) -> None:
        """CompilerGym has verified the module after every pass that changed it."""

    def text(self) -> str:
        return str(self._call("observe", "Ir")[0])

    def bitcode(self) -> bytes:
        return np.array(self._call("observe", "Bitcode")[0], np.int64).astype(np.uint8).tobytes()

    def observe(self, name: str) -> object:
        if name == "graph":
            return LlvmModule(self.bitcode()).observe(name)
        if name == "inst2vec":
            return np.array(self._call("observe", "Inst2vec")[0], np.float32)
        if name != "programl":
            raise PasslabError(f"CompilerGym has no {name} observation")
        import networkx

        graph: Any = networkx.MultiDiGraph()
        nodes, edges = self._call("observe", "Programl")[0]
        graph.add_nodes_from(nodes)
        graph.add_edges_from(edges)
        return graph

    def __del__(self) -> None:
        if self._bridge:
            self._bridge.released.append(self._number)
