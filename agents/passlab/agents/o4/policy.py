"""The last step, and the agent itself: a classifier over the passes, trained through the frozen cost model."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from passlab.agents.agent import Agent, Arrays, Inheritance, Splits
from passlab.agents.encoders.config import EncoderConfig, TrainingConfig
from passlab.agents.encoders.inference import can_run
from passlab.agents.encoders.torch_method import TorchMethod
from passlab.compilers.passes import PASSES, SAFE_PASSES
from passlab.errors import InputError
from passlab.measure.replay import Proposal
from passlab.programs.program import DEFAULT_TOOLCHAIN, Program

if TYPE_CHECKING:
    from torch import Tensor

_BARRED = -1e4
_DRAWS = 8


class O4Config(TrainingConfig):
    epochs: PositiveInt = 3
    encoder: EncoderConfig | None = None
    """If null, it starts as a copy of the cost model's."""
    windows: PositiveInt = 3
    """How many of a module's windows a training step draws."""
    foresight: float = Field(0.6, ge=0, le=1)
    """The weight of what a pass gains once a clean-up has followed it, against what it gains at once."""
    temperature: float = Field(0.2, gt=0)
    """The weight of the bonus for an uncertain policy."""
    token_weight: float = Field(0.1, ge=0, le=1)
    """The share of the loss whose gradient comes back through the cost model's pass token. The rest comes
    from its outputs for all the passes."""
    max_steps: PositiveInt = 45
    patience: PositiveInt | None = 20
    """A rollout ends after this many passes in a row without a new lowest count."""


class O4(TorchMethod[O4Config], Agent[O4Config]):
    Config = O4Config
    toolchains = (DEFAULT_TOOLCHAIN,)
    builds_on = ("o4-samples", "o4-cost")

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        from passlab.agents.encoders.encoder import Encoder
        from passlab.agents.encoders.trainer import Trainer, load_into
        from passlab.agents.o4.networks import CostNetwork, PolicyNetwork
        from passlab.agents.o4.rollout import KNOWN, MOST_WINDOWS, WINDOW, tokenizer_of
        from passlab.agents.o4.samples import Samples

        config, cost = self.config, inheritance.of("o4-cost")
        tokenizer, self._window = tokenizer_of(cost), int(cost[WINDOW])
        self._cost = load_into(CostNetwork(Encoder.shaped_like(cost)), cost).requires_grad_(False)

        def make() -> PolicyNetwork:
            if config.encoder:
                return PolicyNetwork(Encoder.new(config.encoder, tokenizer.size, self._window))
            network = PolicyNetwork(Encoder.shaped_like(cost))
            network.load_state_dict(
                {k: v for k, v in self._cost.state_dict().items() if not k.startswith("head")}, False
            )
            return network

        self.trainer = Trainer(make, config, self.seed)
        self.stored = tokenizer.arrays() | self.trainer.module.encoder.describe() | {WINDOW: cost[WINDOW]}
        if not can_run(self.stored):
            raise InputError("a policy's encoder must be laid out like BERT's or RoBERTa's: set agent.encoder.width=64")
        self._samples = Samples.read(inheritance.tables, "train", tokenizer)
        self._foresight = config.foresight * bool(np.isfinite(self._samples.later).any())
        safe = np.isin(PASSES, SAFE_PASSES)
        self.stored[KNOWN] = safe & np.isfinite(self._samples.counts).any(axis=0)
        self._values = self._value(self._cost.predict(self._samples, self._window, MOST_WINDOWS))

    def _value(self, outputs: "Tensor") -> "Tensor":
        from passlab.agents.o4.networks import LATER, NOW

        return outputs[..., NOW].lerp(outputs[..., LATER], self._foresight)

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        import torch

        from passlab.agents.encoders.trainer import tensor
        from passlab.agents.o4.networks import Batch
        from passlab.agents.o4.rollout import KNOWN

        config, network, samples = self.config, self.trainer.module, self._samples
        known = self.stored[KNOWN]

        def loss(rows: NDArray[np.intp], rng: np.random.Generator) -> "Tensor":
            batch, values = Batch.of(samples, rows, self._window, config.windows, rng), self._values[rows, None]
            # A rollout bars the passes that were taken in vain, so the policy practises without most of the best.
            kept = rng.random((len(rows), _DRAWS, len(known))) < np.geomspace(1, 0.15, _DRAWS)[:, None]
            logits = (network(batch)[:, None] + _BARRED * tensor(~kept) + 2 * _BARRED * tensor(~known)).log_softmax(-1)
            gain = (logits.exp() * values).sum(-1).mean()
            if config.token_weight:
                choices = torch.nn.functional.gumbel_softmax(logits, hard=True)
                chosen = self._value(self._cost(batch, choices @ self._cost.pass_tokens())).mean()
                gain = gain.lerp(chosen, config.token_weight)
            total: Tensor = config.temperature * (logits.exp() * logits).sum(-1).mean() - gain
            return total

        return {"loss": self.trainer.epoch(len(samples), loss)}

    def load_weights(self, weights: Arrays) -> None:
        from passlab.agents.o4.rollout import tokenizer_of

        tokenizer_of(weights)
        super().load_weights(weights)

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        """One rollout on each, cut at its best step."""
        from passlab.agents.o4.rollout import solve

        return self.propose(partial(solve, self.weights(), self.config.max_steps, self.config.patience), programs)
