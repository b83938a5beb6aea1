"""O4's cost model and policy in torch. Each reads a module in windows, and pools what it finds in them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from passlab.agents.agent import Arrays
from passlab.agents.encoders.encoder import Encoder
from passlab.agents.encoders.trainer import Rows, device, perceptron, tensor
from passlab.agents.o4.inputs import InputFormat
from passlab.agents.o4.samples import Samples
from passlab.agents.o4.statements import MARKS
from passlab.agents.o4.tokenizer import FIRST_PASS_ID, PADDING_ID
from passlab.agents.tensors import load_module

PREDICTION, VALUE_NOW, VALUE_LATER = range(3)
"""The cost model's outputs for a pass: what it is assessed on, and the two values that a policy is trained on."""
_HIDDEN = 128
_TOKENS_PER_PREDICTION_BATCH = 8192


class Batch(NamedTuple):
    """The windows of several modules, with a row for each window."""

    ids: Tensor
    marks: Tensor
    modules: Tensor
    """The number of the module that each window comes from."""
    features: Tensor
    """This has a row for each module."""

    @classmethod
    def of(
        cls, samples: Samples, rows: Rows, inputs: InputFormat, windows: int, rng: np.random.Generator | None = None
    ) -> Batch:
        parts = [inputs.windows(samples.tokens[row], windows, rng) for row in rows]
        modules = np.repeat(np.arange(len(parts)), [len(part.ids) for part in parts])
        padded = np.zeros((2, len(modules), max(part.ids.shape[1] for part in parts)), np.int64)
        for number, part in enumerate(parts):
            padded[:, modules == number, : part.ids.shape[1]] = part
        ids, marks = tensor(padded)
        features = inputs.features(samples.features[rows], samples.histories[rows])
        return cls(ids, marks, tensor(modules), tensor(features))

    def pool(self, values: Tensor, reduction: str) -> Tensor:
        """Reduces a value for each window to a value for each module, by `sum`, `mean` or `amax`."""
        modules = self.modules.view(-1, *[1] * (values.ndim - 1)).expand_as(values)
        empty = values.new_zeros(len(self.features), *values.shape[1:])
        return empty.scatter_reduce(0, modules, values, reduction, include_self=False)


class _ModuleReader(nn.Module):
    def __init__(self, encoder: Encoder, inputs: InputFormat) -> None:
        super().__init__()
        self.encoder = encoder
        self.marks = nn.Embedding(MARKS, encoder.width)
        nn.init.normal_(self.marks.weight, std=encoder.embeddings.weight.std().item())
        self.summary_width = 2 * encoder.width + inputs.feature_count
        self.action_count = inputs.action_count

    def read(self, batch: Batch, passes: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The encoder's outputs at the embedded tokens of `passes`, and a summary of each module.

        The passes go in front of each window. No other token attends to a pass, so each pass gets the output that it
        would get alone.
        """
        embedded = self.encoder.embeddings(batch.ids) + self.marks(batch.marks)
        present = batch.ids != PADDING_ID
        prefix = 0 if passes is None else passes.shape[1]
        visible = nn.functional.pad(present, (prefix, 0))[:, None]
        if passes is not None:
            embedded = torch.cat([passes[batch.modules], embedded], 1)
            visible = visible | torch.eye(embedded.shape[1], dtype=torch.bool, device=embedded.device)
        hidden = self.encoder(embedded, visible, prefix)
        at_passes = hidden[:, :prefix]
        at_tokens = hidden[:, prefix:]
        present = present[..., None]
        total = batch.pool((at_tokens * present).sum(1), "sum")
        mean = total / batch.pool(present.sum(1).float(), "sum").clamp(min=1)
        peak = batch.pool(at_tokens.masked_fill(~present, -10).amax(1), "amax")
        return batch.pool(at_passes, "mean"), torch.cat([mean, peak, batch.features], 1)


class CostNetwork(_ModuleReader):
    def __init__(self, encoder: Encoder, inputs: InputFormat) -> None:
        super().__init__(encoder, inputs)
        self.context = perceptron(self.summary_width, 2 * _HIDDEN, 2 * _HIDDEN)
        self.widen = nn.Linear(encoder.width, _HIDDEN)
        self.head = perceptron(_HIDDEN, _HIDDEN, 3)

    @classmethod
    def from_weights(cls, weights: Arrays) -> CostNetwork:
        network = cls(Encoder.shaped_like(weights), InputFormat.from_weights(weights))
        load_module(network, weights)
        return network.to(device()).eval()

    def pass_tokens(self) -> Tensor:
        """The embedding of each pass's token."""
        embedded: Tensor = self.encoder.embeddings(FIRST_PASS_ID + tensor(np.arange(self.action_count)))
        return embedded

    def forward(self, batch: Batch, passes: Tensor) -> Tensor:
        """Takes embedded pass tokens as (modules, passes, width), and returns (modules, passes, 3)."""
        at_passes, summary = self.read(batch, passes)
        scale, shift = self.context(summary)[:, None].chunk(2, -1)
        outputs: Tensor = self.head(self.widen(at_passes) * (1 + scale) + shift)
        return outputs

    @torch.no_grad()
    def predict(self, samples: Samples, inputs: InputFormat, windows: int) -> Tensor:
        """The outputs for every pass on every module, from at most `windows` windows of the module."""
        sizes = np.minimum([len(tokens.ids) + self.action_count for tokens in samples.tokens], inputs.window * windows)
        starts = np.flatnonzero(np.diff(sizes.cumsum() // _TOKENS_PER_PREDICTION_BATCH)) + 1
        passes = self.pass_tokens()
        outputs = [
            self(Batch.of(samples, rows, inputs, windows), passes.expand(len(rows), -1, -1))
            for rows in np.split(np.arange(len(samples)), starts)
        ]
        return torch.cat(outputs)


class PolicyNetwork(_ModuleReader):
    def __init__(self, encoder: Encoder, inputs: InputFormat) -> None:
        super().__init__(encoder, inputs)
        self.head = perceptron(self.summary_width, 2 * _HIDDEN, self.action_count)

    def forward(self, batch: Batch) -> Tensor:
        _, summary = self.read(batch)
        logits: Tensor = self.head(summary)
        return logits
