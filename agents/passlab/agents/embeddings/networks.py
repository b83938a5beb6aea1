"""Trains the quantiser, PQ-BERT and the heads."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from passlab.agents.agent import Arrays, Matrix
from passlab.agents.embeddings.labels import Labels
from passlab.agents.embeddings.model import OZ_SCALE
from passlab.agents.encoders.config import EncoderConfig, TrainingConfig
from passlab.agents.encoders.encoder import Encoder
from passlab.agents.encoders.trainer import Trainer, perceptron, tensor
from passlab.agents.tensors import arrays_of
from passlab.compilers.passes import PASSES
from passlab.errors import InputError

_HEAD_WIDTH, _HEAD_DROPOUT = 256, 0.1
_TIE_WEIGHT, _OZ_WEIGHT = 0.3, 6.0
_DEVIATION_FLOOR = 0.1


def fit_centroids(vectors: Matrix, subvectors: int, centroids: int, seed: int) -> Matrix:
    """Product quantisation, by Faiss. With one sub-vector it is k-means."""
    import faiss

    if len(vectors) < centroids:
        raise InputError(
            f"{centroids} centroids need as many reactions, and there are {len(vectors)}: lower agent.centroids"
        )
    quantiser = faiss.ProductQuantizer(vectors.shape[1], subvectors, centroids.bit_length() - 1)
    quantiser.cp.seed, quantiser.cp.min_points_per_centroid = seed, 1
    quantiser.train(vectors)
    found: Matrix = faiss.vector_to_array(quantiser.centroids).reshape(subvectors, centroids, -1)
    return found


class PqBert(nn.Module):
    """A token is one probe's reaction: the sum of its sub-words' embeddings. Each sub-space has a head."""

    def __init__(self, config: EncoderConfig, centroids: Matrix, probes: int) -> None:
        super().__init__()
        self._spaces, self._codes, width = centroids.shape
        self.encoder = Encoder.new(config, self._spaces * (self._codes + 1), probes)
        self.heads = nn.Linear(self.encoder.width, self._spaces * self._codes)
        # Near centroids start with near embeddings, which few programs could teach from nothing.
        points = torch.asinh(torch.tensor(centroids / (np.abs(centroids).mean() + 1e-9)) * 4)
        table = self.encoder.model.get_input_embeddings().weight.data.view(self._spaces, self._codes + 1, -1)
        table[:, :-1] = (
            points @ torch.randn(self._spaces, width, self.encoder.width) * table.std() / (self._spaces * width) ** 0.5
        )

    def loss(self, codes: Tensor, present: Tensor, share: float) -> Tensor:
        """Of the sub-words, (modules, probes, sub-spaces), `share` are hidden and have to be named."""
        hidden = (torch.rand(codes.shape, device=codes.device) < share) & present[..., None]
        ids = codes.masked_fill(hidden, self._codes) + torch.arange(self._spaces, device=codes.device) * (
            self._codes + 1
        )
        states = self.encoder(self.encoder.embed(ids).sum(2), present[:, None].expand(-1, present.shape[1], -1))
        weights, biases = self.heads.weight.chunk(self._spaces), self.heads.bias.chunk(self._spaces)
        logits = [nn.functional.linear(states[hidden[..., m]], weights[m], biases[m]) for m in range(self._spaces)]
        wanted = codes.permute(2, 0, 1)[hidden.permute(2, 0, 1)]
        return nn.functional.cross_entropy(torch.cat(logits), wanted, reduction="sum") / max(len(wanted), 1)


def fit_heads(embeddings: Matrix, read: int, labels: Labels, config: TrainingConfig, seed: int) -> Arrays:
    """One perceptron with the outputs of both tasks, on the first `read` columns."""
    mean, deviation = embeddings.mean(0), embeddings.std(0) + _DEVIATION_FLOOR
    inputs, best, improvable = (
        tensor(((embeddings - mean) / deviation)[:, :read]),
        tensor(labels.best),
        tensor(labels.improvable),
    )
    first_best, benefit = tensor(labels.best.argmax(1)), tensor(labels.oz_benefit / OZ_SCALE)
    trainer = Trainer(lambda: perceptron(read, _HEAD_WIDTH, len(PASSES) + 1, _HEAD_DROPOUT), config, seed)

    def loss(numbers: NDArray[np.intp], rng: np.random.Generator) -> Tensor:
        outputs = trainer.module(inputs[rows := tensor(numbers)])
        chances = outputs[:, :-1].log_softmax(1)
        any_best = chances.masked_fill(~best[rows], -1e4).logsumexp(1)
        liked = any_best + _TIE_WEIGHT * chances.gather(1, first_best[rows, None])[:, 0]
        total: Tensor = _OZ_WEIGHT * (outputs[:, -1] - benefit[rows]).abs().mean() - (liked * improvable[rows]).mean()
        return total

    while not trainer.finished:
        trainer.epoch(len(inputs), loss)
    return {f"head.{name}": array for name, array in arrays_of(trainer.module).items()} | {
        "mean": mean,
        "deviation": deviation,
    }
