"""The loss by which a network learns from the teacher's lessons."""

import numpy as np
import torch
from torch import Tensor

from passlab.agents.encoders.trainer import Rows, tensor
from passlab.agents.macros.episode import RETURN_SCALE
from passlab.agents.macros.lessons import SMALL_WORTH, Lessons
from passlab.agents.network import Network

_MOST_REMAINING_GAIN = 0.3
_CRITIC_WEIGHT = 0.1


class ImitationLoss:
    def __init__(self, lessons: Lessons) -> None:
        self._observations = tensor(lessons.observations)
        self._allowed = tensor(lessons.allowed)
        self._targets = torch.asinh(tensor(lessons.worths) / SMALL_WORTH)
        self._returns = RETURN_SCALE * tensor(lessons.remaining_gains).clamp(max=_MOST_REMAINING_GAIN)

    def __len__(self) -> int:
        return len(self._observations)

    def __call__(self, network: Network, rows: Rows, rng: np.random.Generator) -> Tensor:
        embeddings, _ = network.embed(self._observations[rows], None)
        errors = (network.policy(embeddings) - self._targets[rows]) * self._allowed[rows]
        critic_errors = network.value(embeddings)[:, 0] - self._returns[rows]
        loss: Tensor = errors.square().mean() + _CRITIC_WEIGHT * critic_errors.square().mean()
        return loss
