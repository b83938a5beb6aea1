"""The agent `imitation`: a perceptron that learns what the teacher found each macro to be worth.

It is a policy by itself, and the warm start of the agents that have the option `macros`.
"""

from collections.abc import Mapping, Sequence
from functools import partial

from pydantic import Field, PositiveInt

from passlab.agents.agent import Agent, Inheritance, Splits
from passlab.agents.encoders.config import TrainingConfig
from passlab.agents.encoders.torch_method import TorchMethod
from passlab.agents.macros import policy
from passlab.agents.macros.episode import MACROS, Library
from passlab.measure.replay import Proposal
from passlab.programs.program import DEFAULT_TOOLCHAIN, Program


class ImitationConfig(TrainingConfig):
    epochs: PositiveInt = 4
    batch: PositiveInt = 128
    hidden: tuple[PositiveInt, ...] = Field((128, 128), min_length=1)
    """The widths of the hidden layers."""


class Imitation(TorchMethod[ImitationConfig], Agent[ImitationConfig]):
    Config = ImitationConfig
    toolchains = (DEFAULT_TOOLCHAIN,)
    builds_on = (MACROS, "teacher")

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        from passlab.agents.encoders.trainer import Trainer
        from passlab.agents.macros.lessons import Lessons
        from passlab.agents.macros.loss import ImitationLoss
        from passlab.agents.network import Network

        library = Library.from_weights(inheritance.of(MACROS))
        self.stored = library.to_weights()
        make_network = partial(Network, library.observation_size, len(library.macros), self.config.hidden, 0, True)
        self.trainer = Trainer(make_network, self.config, self.seed)
        lessons = Lessons.read(inheritance.tables, "train")
        assert lessons
        self._loss = ImitationLoss(lessons)

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        assert self.trainer
        return {"loss": self.trainer.run_epoch(len(self._loss), self._loss)}

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        return self.propose(partial(policy.solve, self.weights()), programs)
