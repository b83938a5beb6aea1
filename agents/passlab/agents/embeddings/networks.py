"""The parts of the embedding model that are trained: the quantiser, PQ-BERT, and the heads of the two tasks."""

import numpy as np
import torch
from torch import Tensor, nn

from passlab.agents.agent import Arrays, Matrix
from passlab.agents.embeddings.labels import Labels
from passlab.agents.embeddings.model import DEVIATION, MEAN, OZ_SCALE
from passlab.agents.encoders.config import EncoderConfig, TrainingConfig
from passlab.agents.encoders.encoder import Encoder
from passlab.agents.encoders.trainer import Rows, Trainer, perceptron, tensor
from passlab.compilers.passes import PASSES
from passlab.errors import InputError

_HEAD_WIDTH = 256
_HEAD_DROPOUT = 0.1
_OZ_WEIGHT = 6.0
_FIRST_BEST_WEIGHT = 0.3
"""How much the heads prefer, among passes that tie for best, the one with the lowest number."""
_DEVIATION_FLOOR = 0.1


def fit_centroids(reactions: Matrix, subvectors: int, centroids: int, seed: int) -> Matrix:
    """Trains a product quantiser with Faiss. With one sub-vector it is plain k-means."""
    import faiss

    if len(reactions) < centroids:
        raise InputError(
            f"{centroids} centroids need as many reactions, and there are {len(reactions)}: lower agent.centroids"
        )
    quantiser = faiss.ProductQuantizer(reactions.shape[1], subvectors, centroids.bit_length() - 1)
    quantiser.cp.seed = seed
    quantiser.cp.min_points_per_centroid = 1
    quantiser.train(reactions)
    found: Matrix = faiss.vector_to_array(quantiser.centroids).reshape(subvectors, centroids, -1)
    return found


class PqBert(nn.Module):
    """An encoder with one token for each probe. The token is the sum of the embeddings of its reaction's sub-words.

    Each sub-space has a sub-word for each centroid and one more that means "masked", and a head that names sub-words.
    """

    def __init__(self, config: EncoderConfig, centroids: Matrix, probes: int) -> None:
        super().__init__()
        self._spaces, self._codes, subvector_width = centroids.shape
        self.encoder = Encoder.new(config, self._spaces * (self._codes + 1), probes)
        self.heads = nn.Linear(self.encoder.width, self._spaces * self._codes)
        # Centroids that are close start with embeddings that are close. A small training set cannot teach that.
        points = torch.asinh(torch.tensor(centroids / (np.abs(centroids).mean() + 1e-9)) * 4)
        projection = torch.randn(self._spaces, subvector_width, self.encoder.width)
        table = self.encoder.embeddings.weight.data.view(self._spaces, self._codes + 1, -1)
        table[:, :-1] = points @ projection * table.std() / (self._spaces * subvector_width) ** 0.5

    def masked_loss(self, codes: Tensor, present: Tensor, masked_share: float) -> Tensor:
        """The loss of naming masked sub-words. `codes` has the shape (modules, probes, sub-spaces)."""
        masked = (torch.rand(codes.shape, device=codes.device) < masked_share) & present[..., None]
        first_ids = torch.arange(self._spaces, device=codes.device) * (self._codes + 1)
        tokens = self.encoder.embeddings(first_ids + codes.masked_fill(masked, self._codes)).sum(2)
        hidden = self.encoder(tokens, present[:, None].expand(-1, present.shape[1], -1))
        heads = zip(self.heads.weight.chunk(self._spaces), self.heads.bias.chunk(self._spaces), strict=True)
        logits = [nn.functional.linear(hidden[masked[..., space]], *head) for space, head in enumerate(heads)]
        targets = codes.permute(2, 0, 1)[masked.permute(2, 0, 1)]
        return nn.functional.cross_entropy(torch.cat(logits), targets, reduction="sum") / max(len(targets), 1)


def _task_loss(outputs: Tensor, labels: Labels, rows: Rows) -> Tensor:
    """The loss of both tasks. `outputs` has a logit for each pass, and then the scaled -Oz benefit."""
    best = labels.best[rows]
    log_chances = outputs[:, :-1].log_softmax(1)
    any_best = log_chances.masked_fill(tensor(~best), -1e4).logsumexp(1)
    first_best = log_chances.gather(1, tensor(best.argmax(1))[:, None])[:, 0]
    pass_loss = -((any_best + _FIRST_BEST_WEIGHT * first_best) * tensor(labels.improvable[rows])).mean()
    return _OZ_WEIGHT * (outputs[:, -1] - tensor(labels.oz_benefit[rows] / OZ_SCALE)).abs().mean() + pass_loss


def fit_heads(embeddings: Matrix, columns: int, labels: Labels, config: TrainingConfig, seed: int) -> Arrays:
    """Trains one perceptron for both tasks on the embeddings' first `columns`, and returns its weights."""
    mean = embeddings.mean(0)
    deviation = embeddings.std(0) + _DEVIATION_FLOOR
    inputs = tensor(((embeddings - mean) / deviation)[:, :columns])
    trainer = Trainer(lambda: perceptron(columns, _HEAD_WIDTH, len(PASSES) + 1, _HEAD_DROPOUT), config, seed)
    while not trainer.finished:
        trainer.run_epoch(len(inputs), lambda heads, rows, _: _task_loss(heads(inputs[rows]), labels, rows))
    return {f"head.{name}": array for name, array in trainer.weights().items()} | {MEAN: mean, DEVIATION: deviation}
