"""A toy toolchain that packs a file into fewer bytes. As with a compiler's passes, the order of its actions matters.

The action `runs-N` finds the N-byte run that the file repeats most, and replaces it with a byte that the file does not
use. The run goes into a dictionary at the front, so the file can always be unpacked.
"""

from collections import Counter
from dataclasses import dataclass
from zlib import crc32

import numpy as np

from passlab.compilers import features
from passlab.compilers.actions import ActionTable
from passlab.compilers.graphs import Graph, State
from passlab.compilers.toolchains import Reading, Toolchain

RUN_LENGTHS = (2, 3, 4, 6, 8, 12, 16, 24)


@dataclass(frozen=True)
class Packed:
    """A node of the graph."""

    body: bytes
    dictionary: bytes = b""

    @property
    def key(self):
        return crc32(self.dictionary + self.body)

    @property
    def instructions(self):  # the default reward is this count
        return len(self.dictionary) + len(self.body)

    @property
    def features(self):  # what the agents observe: how often each byte occurs
        counts = np.bincount(np.frombuffer(self.body, np.uint8) % features.SIZE, minlength=features.SIZE)
        counts[features.INSTRUCTIONS] = self.instructions
        return counts.astype(np.int32)

    def shortened(self, length):
        runs = Counter(self.body[start : start + length] for start in range(len(self.body) - length + 1))
        unused = set(range(256)) - set(self.dictionary + self.body)
        if not (runs and unused):
            return self
        [(run, _)] = runs.most_common(1)
        code = bytes([max(unused)])
        return Packed(self.body.replace(run, code), self.dictionary + code + bytes([length]) + run)


class PackerGraph(Graph):
    def __init__(self, program, actions, setup, workspace):
        super().__init__(program, actions, setup, workspace)
        self.start = State(Packed(program.ir))

    def step(self, state, action):
        node = self.remember((state.node.key, action), state.node.shortened, RUN_LENGTHS[action], is_step=True)
        return state if node == state.node else State(node, action, state)

    def cost(self, state):
        return state.instructions

    def baseline(self, level="Oz"):  # the standard pipeline, which agents have to beat
        return self.walk([self.actions.number("runs-2")] * 4).instructions

    def artifact(self, state):
        return state.node.dictionary + state.node.body


class Packer(Toolchain):
    kind = "packer"
    actions = ActionTable(tuple(f"runs-{length}" for length in RUN_LENGTHS))
    has_other_rewards = False

    def read(self, source):
        text = source.path.read_bytes()
        return Reading(text, instructions=len(text))

    def graph(self, program, setup, workspace):
        return PackerGraph(program, self.actions, setup, workspace)
