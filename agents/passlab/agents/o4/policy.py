"""The agent `o4`: a classifier over the passes, which is trained through the frozen cost model."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from pydantic import Field, PositiveInt

from passlab.agents.agent import Agent, Arrays, Inheritance, Splits
from passlab.agents.encoders.config import EncoderConfig, TrainingConfig
from passlab.agents.encoders.inference import can_run
from passlab.agents.encoders.torch_method import TorchMethod
from passlab.agents.macros.episode import MACROS
from passlab.compilers.passes import PASSES, SAFE_PASSES
from passlab.errors import InputError
from passlab.measure.replay import Proposal
from passlab.programs.program import DEFAULT_TOOLCHAIN, Program
from passlab.settings import added_option


class O4Config(TrainingConfig):
    epochs: PositiveInt = 3
    encoder: EncoderConfig | None = None
    """If null, the policy's encoder starts as a copy of the cost model's."""
    windows: PositiveInt = 3
    """How many of a module's windows a training step draws."""
    foresight: float = Field(0.6, ge=0, le=1)
    """The weight of what a pass gains once a clean-up has followed it, against what it gains at once."""
    temperature: float = Field(0.2, ge=0)
    """The weight of the entropy bonus."""
    token_weight: float = Field(0.1, ge=0, le=1)
    """The share of the loss whose gradient comes back through the cost model's pass token. The rest comes
    from the cost model's outputs for all the passes."""
    max_steps: PositiveInt = 45
    patience: PositiveInt | None = 20
    """A guarded rollout ends after this many passes in a row without a new lowest count."""
    guarded: bool = added_option(True)
    """Whether a rollout is kept from repeating itself. The paper's is not: it always takes the likeliest pass."""

    def check_resources(self) -> None:
        if self.encoder:
            self.encoder.check_checkpoint()


class O4(TorchMethod[O4Config], Agent[O4Config]):
    Config = O4Config
    toolchains = (DEFAULT_TOOLCHAIN,)
    builds_on = ("o4-samples", "o4-cost")

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        from passlab.agents.encoders.encoder import Encoder
        from passlab.agents.encoders.trainer import Trainer
        from passlab.agents.o4.inputs import InputFormat
        from passlab.agents.o4.losses import PolicyLoss
        from passlab.agents.o4.networks import CostNetwork, PolicyNetwork
        from passlab.agents.o4.rollout import ALLOWED_PASSES
        from passlab.agents.o4.samples import Samples

        config = self.config
        cost_weights = inheritance.of("o4-cost")
        cost_network = CostNetwork.from_weights(cost_weights).requires_grad_(False)
        inputs = InputFormat.from_weights(cost_weights)

        def make_network() -> PolicyNetwork:
            if config.encoder:
                return PolicyNetwork(Encoder.new(config.encoder, inputs.tokenizer.size, inputs.window), inputs)
            network = PolicyNetwork(Encoder.shaped_like(cost_weights), inputs)
            network.encoder.load_state_dict(cost_network.encoder.state_dict())
            network.marks.load_state_dict(cost_network.marks.state_dict())
            return network

        self.trainer = Trainer(make_network, config, self.seed)
        self.stored = inputs.to_weights() | self.trainer.module.encoder.architecture()
        if not can_run(self.stored):
            raise InputError("a policy's encoder must be laid out like BERT's or RoBERTa's: set agent.encoder.width=64")
        if inputs.library:
            samples = Samples.of_lessons(inheritance.tables, "train", inputs.tokenizer)
            allowed = samples.measured_passes
        else:
            samples = Samples.read(inheritance.tables, "train", inputs.tokenizer)
            allowed = np.isin(PASSES, SAFE_PASSES) & cost_weights.get(ALLOWED_PASSES, samples.measured_passes)
        self.stored[ALLOWED_PASSES] = allowed
        self._loss = PolicyLoss(
            cost_network,
            samples,
            inputs,
            allowed,
            config.windows,
            config.foresight if np.isfinite(samples.later_gains).any() else 0.0,
            config.temperature,
            config.token_weight,
            with_barred_passes=config.guarded,
        )

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        assert self.trainer
        return {"loss": self.trainer.run_epoch(len(self._loss.samples), self._loss)}

    def load_weights(self, weights: Arrays) -> None:
        from passlab.agents.o4.inputs import InputFormat

        InputFormat.from_weights(weights)  # This refuses bad weights here, and not inside every sandbox.
        super().load_weights(weights)

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        """One rollout on each program, cut at its best step."""
        from passlab.agents.o4.rollout import solve, solve_with_macros

        config = self.config
        if MACROS in self.stored:
            return self.propose(partial(solve_with_macros, self.weights(), config.temperature), programs)
        return self.propose(partial(solve, self.weights(), config.max_steps, config.patience, config.guarded), programs)
