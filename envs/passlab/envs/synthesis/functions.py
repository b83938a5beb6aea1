"""passlab/Function-v0: write code that is proved equal to a C function.

An instruction takes several steps: one for its operation, and one for each operand.
"""

import functools
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passlab.compilers.jobs import Job, Pool
from passlab.envs.pooled import Info, Transition, Work
from passlab.envs.synthesis.base import Memory, SynthesisEnv, vectorise
from passlab.envs.synthesis.tasks import FunctionConfig
from passlab.errors import InputError
from passlab.synthesis.cases import Cases
from passlab.synthesis.definitions.reader import Definition, read_definition
from passlab.synthesis.definitions.signatures import MOST_PARAMETERS
from passlab.synthesis.functions import Builder, Function, evaluate_nodes
from passlab.synthesis.operations import CASTS, OPERATIONS
from passlab.synthesis.printing import to_ir
from passlab.synthesis.proofs import find_counterexample
from passlab.synthesis.solver import Verdict

_CONSTANTS = 8
_FIRST_CASES = 8
_PROOF_SECONDS = 10.0
_PARTIAL = 0.5
"""The reward for a program that passes every test case so far, but is not proved."""


@functools.lru_cache(16)
def _read(file: str, function: str, modified: int) -> tuple[Definition, Cases]:
    """The definition and its first test cases. The time of the file's last change is part of the cache's key."""
    definition = read_definition(Path(file), function)
    cases = Cases.draw(definition.specification, 256, np.random.default_rng(0))
    if not len(cases.inputs):
        raise InputError(f"no input was found for which {function} is defined")
    return definition, Cases(cases.inputs[:_FIRST_CASES], cases.expected[:_FIRST_CASES])


def _read_latest(file: str, function: str) -> tuple[Definition, Cases]:
    return _read(file, function, Path(file).stat().st_mtime_ns if Path(file).exists() else 0)


def _constants_for(result: Function) -> list[int]:
    """The usual constants, and then those that the definition uses most."""
    operands = (result.nodes[index] for node in result.instructions for index in node.operands)
    uses = Counter(node.value for node in operands if node.operation == "constant")
    usual = [0, 1, -1, max(result.parameters) - 1]
    return list(dict.fromkeys([*usual, *(value for value, _ in uses.most_common())]))[:_CONSTANTS]


class FunctionEnv(SynthesisEnv):
    """The actions are the operations, then the constants, then the arguments, then the instructions so far.

    The agent sees its actions so far, and how near each value is to the results. A constant takes the width of the
    other operand, and a cast goes to the width of the result. An episode ends when an instruction passes the test
    cases, and the solver is then asked. Its counterexample joins the cases in the memory, which is the curriculum.
    """

    def __init__(
        self, *, pool: Pool | None = None, memory: Memory | None = None, render_mode: object = None, **options: Any
    ) -> None:
        self.config = config = FunctionConfig.parse(options)
        self._slots = MOST_PARAMETERS + config.max_instructions
        actions = len(OPERATIONS) + _CONSTANTS + self._slots
        self._history_shape = (config.max_instructions, 4, actions)
        super().__init__(config, int(np.prod(self._history_shape)) + self._slots, actions, pool, memory)
        [outcome] = self.pool.run([Job(functools.partial(_read_latest, config.file, config.function))])
        if outcome.error:
            self.close()
            raise InputError(outcome.error)
        self._definition, self._cases = outcome.unwrap()
        self._specification = self._definition.specification
        self._constants = _constants_for(self._specification.result)
        self._width = self._specification.result.width
        self.memory.setdefault("counterexamples", [])
        self.memory.setdefault("verdicts", {})

    def resetting(self, options: Info) -> Work[tuple[Any, Info]]:
        for arguments in self.memory["counterexamples"][len(self._cases.hard) :]:
            self._cases.add(self._specification, tuple(arguments))
        self.memory["cases"] = len(self._cases.inputs)
        self._builder = Builder(self._specification.result.parameters)
        self._values: list[NDArray[np.uint64]] = []
        self._nodes = dict(enumerate(self._builder.arguments))  # The node in each slot that is filled.
        self._nearness = np.zeros(self._slots)
        self._history = np.zeros(self._history_shape, np.float32)
        self._written = 0
        self._pending: list[int] = []  # The actions of the instruction that is being written.
        for slot in self._nodes:
            self._measure(slot)
        return self._observe(), {}
        yield

    def _measure(self, slot: int) -> None:
        """Notes how near a slot's values are to the results: half for the cases that are right, and half for bits."""
        node = self._nodes[slot]
        if self._builder.width(node) == self._width:
            evaluate_nodes(self._builder.nodes, self._cases.inputs, self._values)
            differences = self._values[node] ^ self._cases.expected
            wrong_bits = np.bitwise_count(differences).mean() / self._width
            self._nearness[slot] = ((differences == 0).mean() + max(0, 1 - 2 * wrong_bits)) / 2

    def _node_of(self, action: int) -> int | None:
        """The node that an operand's action stands for, or None for a constant."""
        return self._nodes.get(action - len(OPERATIONS) - _CONSTANTS)

    def _fits(self, operation: str, earlier: list[int], width: int) -> bool:
        """Whether a value of this width can be the operation's next operand."""
        if operation in CASTS:
            return width > self._width if operation == "trunc" else width < self._width
        if operation == "select" and not earlier:
            return width == 1
        peers = map(self._node_of, earlier[1:] if operation == "select" else earlier)
        return all(self._builder.width(peer) == width for peer in peers if peer is not None)

    def _valid_actions(self) -> NDArray[np.bool_]:
        allowed = np.zeros(self._history_shape[-1], bool)
        widths = {slot: self._builder.width(node) for slot, node in self._nodes.items()}
        if not self._pending:
            for index, operation in enumerate(OPERATIONS):
                allowed[index] = any(self._fits(operation, [], width) for width in widths.values())
            return allowed
        operation = OPERATIONS[self._pending[0]]
        earlier = self._pending[1:]
        for slot, width in widths.items():
            allowed[len(OPERATIONS) + _CONSTANTS + slot] = self._fits(operation, earlier, width)
        is_first_of_two = not earlier and operation not in (*CASTS, "select")
        if is_first_of_two or (earlier and self._node_of(earlier[0]) is not None):
            allowed[len(OPERATIONS) : len(OPERATIONS) + len(self._constants)] = True
        return allowed

    def _observe(self) -> NDArray[np.float32]:
        return self.observation(np.concatenate((self._history.ravel(), self._nearness)), self._valid_actions())

    def _finish_instruction(self) -> int:
        """Adds the pending instruction to the program, and gives its slot."""
        operation = OPERATIONS[self._pending[0]]
        actions = self._pending[1:]
        nodes = [self._node_of(action) for action in actions]
        peers = [node for node in (nodes[1:] if operation == "select" else nodes) if node is not None]
        width = self._builder.width(peers[0]) if peers else self._width
        operands = [
            self._builder.constant(self._constants[action - len(OPERATIONS)], width) if node is None else node
            for action, node in zip(actions, nodes, strict=True)
        ]
        slot = MOST_PARAMETERS + self._written
        self._nodes[slot] = self._builder.apply(operation, *operands, width=self._width)
        self._written += 1
        self._pending = []
        self._measure(slot)
        return slot

    def stepping(self, action: Any) -> Work[Transition]:
        chosen = self.checked(action)
        if not self.action_masks()[chosen]:
            return self._end(0.0, {"program": "", "success": 0.0})
        self._history[self._written, len(self._pending), chosen] = 1
        self._pending.append(chosen)
        operation = OPERATIONS[self._pending[0]]
        if len(self._pending) <= (3 if operation == "select" else 1 if operation in CASTS else 2):
            return self._observe(), 0.0, False, False, {}
        slot = self._finish_instruction()
        if self._nearness[slot] < 1 and self._written < self.config.max_instructions:
            return self._observe(), 0.0, False, False, {}

        candidate = self._builder.function(self._nodes[slot])
        program = to_ir(candidate, self._definition.signature)
        proved = self._nearness[slot] == 1 and (yield from self._prove(candidate, program))
        reward = (
            2 - self._written / (self.config.max_instructions + 1) if proved else _PARTIAL * self._nearness[slot] ** 2
        )
        info = {"program": program, "success": float(proved), "instructions": len(candidate.instructions)}
        return self._end(float(reward), info)

    def _end(self, reward: float, info: Info) -> Transition:
        self.memory["episodes"] += 1
        return self._observe(), reward, True, False, info

    def _prove(self, candidate: Function, program: str) -> Work[bool]:
        """The solver is asked about each program only once."""
        verdicts = self.memory["verdicts"]
        if program not in verdicts:
            outcome = yield Job(functools.partial(find_counterexample, self._specification, candidate, _PROOF_SECONDS))
            answer = outcome.value
            verdicts[program] = answer is not None and answer.verdict is Verdict.IMPOSSIBLE
            if (
                answer
                and answer.verdict is Verdict.FOUND
                and list(answer.arguments) not in self.memory["counterexamples"]
            ):
                self.memory["counterexamples"].append(list(answer.arguments))
        return bool(verdicts[program])


make_vector_env = functools.partial(vectorise, FunctionEnv)
