"""The state graph of a file's decisions. Each step answers the next one, with `leave` or `switch`."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passlab.builds.choices import Choices
from passlab.builds.footprint import footprint
from passlab.builds.policy.decisions import FEATURES, Decision, feature_row
from passlab.builds.policy.network import ACTIONS, TOOLCHAIN
from passlab.builds.policy.survey import PolicyCompile
from passlab.compilers.actions import ActionTable
from passlab.compilers.decisions.subject import Subject
from passlab.compilers.features import INSTRUCTIONS, Features
from passlab.compilers.graphs import Build, Graph, State
from passlab.compilers.jobs import Setup
from passlab.compilers.modules import Level
from passlab.compilers.options.builder import failing_as_pass
from passlab.compilers.workspace import Workspace
from passlab.programs.program import Program

_SWITCH = ACTIONS.index("switch")
_BOTH_ACTIONS = (1 << len(ACTIONS)) - 1
# A survey takes about this many times the bytes of its bitcode.
_SURVEY_BYTES = 8


def _number_of(choices: Choices) -> int:
    """A hash that is the same in every process, and wide enough that a search's sets do not collide."""
    return int.from_bytes(hashlib.sha256(" ".join(choices).encode()).digest()[:8])


class DecisionNode:
    def __init__(self, subject: Subject, place: int, switched: Choices) -> None:
        self._subject = subject
        self.place = place
        """How many decisions have been made."""
        self.switched = switched

    @property
    def key(self) -> int:
        return hash((self.place, _number_of(self.switched)))

    @property
    def features(self) -> Features:
        """The file's counts before optimisation. The last, of `freeze`, is replaced by the number of decisions made.

        An episode with a mask ends when no action changes the features, and so after the last decision.
        """
        features = self._subject.features.copy()
        features[-1] = self.place
        return features

    @property
    def instructions(self) -> int:
        return self._subject.features.item(INSTRUCTIONS)


DecisionState = State[DecisionNode]


class DecisionGraph(Graph[DecisionNode]):
    """The first state has the options that the policy starts from, and the baseline is plain -Oz."""

    def __init__(
        self, program: Program, actions: ActionTable, setup: Setup, workspace: Workspace, compile: PolicyCompile
    ) -> None:
        self.subject = Subject(program, compile, self._count_run)
        super().__init__(program, actions, setup, workspace)
        self.start = State(DecisionNode(self.subject, 0, ()))
        with failing_as_pass():
            self.decisions = self._find_decisions()

    @abstractmethod
    def _find_decisions(self) -> list[Decision]: ...

    def _count_run(self) -> None:
        self.beat()
        self.workspace.ledger.passes += 1

    @cached_property
    def observations(self) -> NDArray[np.float32]:
        """A row of features for each decision, and a last row of zeros for when all have been made."""
        rows = [feature_row(decision.features) for decision in self.decisions]
        return np.array([*rows, feature_row({})], np.float32)

    def step(self, state: DecisionState, action: int) -> DecisionState:
        node = state.node
        if node.place == len(self.decisions):
            return state
        switched = (*node.switched, self.decisions[node.place].choice) if action == _SWITCH else node.switched
        return State(DecisionNode(self.subject, node.place + 1, switched), action, state)

    def idle_actions(self, state: DecisionState) -> int:
        return _BOTH_ACTIONS if state.node.place == len(self.decisions) else 0

    def baseline(self, level: Level = "Oz") -> int:
        return self.subject.size("plain")

    def unoptimized(self) -> int:
        return self.subject.size("unoptimised")

    def other_baselines(self) -> dict[str, int]:
        return {"the start options": self.subject.size("start")}

    def _object(self, switched: Choices) -> tuple[int, bytes]:
        with failing_as_pass():
            image = self.subject.checked(switched)
        return footprint(image), image.data

    def artifact(self, state: DecisionState) -> bytes:
        return self._object(state.node.switched)[1]

    def rebuild(self, sequence: Iterable[int]) -> Build:
        node = self.walk(sequence).node
        size, data = self._object(node.switched)
        self.subject.forget()
        return Build(size, node.instructions, lambda: data)

    def build_baseline(self) -> Build:
        image = self.subject.survey.image
        return Build(footprint(image), self.start.instructions, lambda: image.data)

    def forget(self) -> None:
        super().forget()
        self.subject.forget()


class BuiltGraph(DecisionGraph):
    """Each cost is that of a real build."""

    def _find_decisions(self) -> list[Decision]:
        self.workspace.hold(self, _SURVEY_BYTES * len(self.program.ir))
        return self.subject.decisions

    def cost(self, state: DecisionState) -> int:
        switched = state.node.switched
        return self.remember(_number_of(switched), lambda: self._object(switched)[0], is_step=True)


class LabelledGraph(DecisionGraph):
    """Each cost is the sum of the labels, so training runs no compiler. Results still come from real builds."""

    def _find_decisions(self) -> list[Decision]:
        labels = self.subject.labels
        self.subject.forget()
        return [decision for decision in self.subject.decisions if decision.choice in labels]

    def cost(self, state: DecisionState) -> int:
        return max(self.subject.size("start") + sum(map(self.subject.labels.__getitem__, state.node.switched)), 1)


class NextDecision:
    """The observation of this toolchain: the features of the decision that the next step makes."""

    size = len(FEATURES)
    toolchains = (TOOLCHAIN,)

    def __call__(self, graph: Any, state: DecisionState) -> NDArray[np.float32]:
        row: NDArray[np.float32] = graph.observations[state.node.place]
        return row
