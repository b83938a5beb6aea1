"""The cost model and the policy. Each reads a module in windows, and pools what it finds in them."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from passlab.agents.encoders.encoder import Encoder
from passlab.agents.encoders.trainer import perceptron, tensor
from passlab.agents.o4.samples import Samples
from passlab.agents.o4.statements import MARKS
from passlab.agents.o4.tokenizer import FIRST_PASS, PADDING, windows
from passlab.compilers import features
from passlab.compilers.features import scaled
from passlab.compilers.passes import PASSES

GAIN, NOW, LATER = range(3)
"""The cost model's outputs: the gain, the same on the scale of `stretch`, and the later gain on that scale."""
_HIDDEN, _SMALL_GAIN = 128, 0.001
_TOKENS_TOGETHER = 8192


def stretch(gains: Tensor) -> Tensor:
    """Linear for the smallest gains and logarithmic beyond. The small ones are what beats -Oz."""
    return torch.asinh(gains / _SMALL_GAIN)


class Batch(NamedTuple):
    ids: Tensor
    marks: Tensor
    owners: Tensor
    """The module that each window is of."""
    metadata: Tensor

    @classmethod
    def of(
        cls, samples: Samples, rows: NDArray[np.intp], length: int, most: int, rng: np.random.Generator | None = None
    ) -> "Batch":
        parts = [windows(samples.tokens[row], length, most, rng) for row in rows]
        owners = np.repeat(np.arange(len(parts)), [len(part.ids) for part in parts])
        both = np.zeros((2, len(owners), max(part.ids.shape[1] for part in parts)), np.int64)
        for number, part in enumerate(parts):
            both[:, owners == number, : part.ids.shape[1]] = part
        ids, marks = tensor(both)
        return cls(ids, marks, tensor(owners), tensor(scaled(samples.features[rows])))

    def pool(self, values: Tensor, how: str) -> Tensor:
        """From a value for each window to one for each module."""
        owners = self.owners.view(-1, *[1] * (values.ndim - 1)).expand_as(values)
        empty = values.new_zeros(len(self.metadata), *values.shape[1:])
        return empty.scatter_reduce(0, owners, values, how, include_self=False)


class _Reader(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder, self.marks = encoder, nn.Embedding(MARKS, encoder.width)
        nn.init.normal_(self.marks.weight, std=encoder.model.get_input_embeddings().weight.std().item())
        self.summary_width = 2 * encoder.width + 2 * features.SIZE

    def read(self, batch: Batch, passes: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """What the tokens of `passes` find, and a summary of each module.

        No token attends to another pass's, so each gets the answer that it would get alone in front of the IR.
        """
        embedded, present = self.encoder.embed(batch.ids) + self.marks(batch.marks), batch.ids != PADDING
        count = 0 if passes is None else passes.shape[1]
        visible = nn.functional.pad(present, (count, 0))[:, None]
        if passes is not None:
            embedded = torch.cat([passes[batch.owners], embedded], 1)
            visible = visible | torch.eye(embedded.shape[1], dtype=torch.bool, device=embedded.device)
        hidden = self.encoder(embedded, visible, count)
        found, hidden, present = hidden[:, :count], hidden[:, count:], present[..., None]
        mean = batch.pool((hidden * present).sum(1), "sum") / batch.pool(present.sum(1).float(), "sum").clamp(min=1)
        peak = batch.pool(hidden.masked_fill(~present, -10).amax(1), "amax")
        return batch.pool(found, "mean"), torch.cat([mean, peak, batch.metadata], 1)


class CostNetwork(_Reader):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.context = perceptron(self.summary_width, 2 * _HIDDEN, 2 * _HIDDEN)
        self.widen = nn.Linear(encoder.width, _HIDDEN)
        self.head = perceptron(_HIDDEN, _HIDDEN, 3)

    def pass_tokens(self) -> Tensor:
        return self.encoder.embed(FIRST_PASS + torch.arange(len(PASSES), device=self.widen.weight.device))

    def forward(self, batch: Batch, passes: Tensor) -> Tensor:
        """From embedded pass tokens, (modules, passes, width), to (modules, passes, 3)."""
        found, summary = self.read(batch, passes)
        scale, shift = self.context(summary)[:, None].chunk(2, -1)
        outputs: Tensor = self.head(self.widen(found) * (1 + scale) + shift)
        return outputs

    @torch.no_grad()
    def predict(self, samples: Samples, length: int, most: int) -> Tensor:
        """Every pass on every module, from up to `most` windows of it."""
        sizes = np.minimum([len(tokens.ids) + len(PASSES) for tokens in samples.tokens], length * most)
        groups = np.split(np.arange(len(samples)), np.flatnonzero(np.diff(sizes.cumsum() // _TOKENS_TOGETHER)) + 1)
        passes = self.pass_tokens()
        return torch.cat(
            [self(Batch.of(samples, rows, length, most), passes.expand(len(rows), -1, -1)) for rows in groups]
        )


class PolicyNetwork(_Reader):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.head = perceptron(self.summary_width, 2 * _HIDDEN, len(PASSES))

    def forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self.head(self.read(batch)[1])
        return logits
