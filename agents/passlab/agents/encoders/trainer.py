"""Trains a torch module one epoch at a time, on a GPU if there is one. A checkpoint resumes the training exactly."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from passlab.agents.agent import Arrays
from passlab.agents.encoders.config import TrainingConfig
from passlab.agents.tensors import arrays_of, load_module, load_moments, moments_of

Rows = NDArray[np.intp]
"""The numbers of the examples in a batch."""
_WARM_UP_SHARE = 0.05
_EPOCH = "epoch"


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def tensor(array: NDArray[Any]) -> Tensor:
    return torch.tensor(array, device=device())


def perceptron(inputs: int, hidden: int, outputs: int, dropout: float = 0.0) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, outputs))


class Trainer[M: nn.Module]:
    def __init__(self, make_module: Callable[[], M], config: TrainingConfig, seed: int) -> None:
        """Calls `make_module` once torch is seeded, so that the seed decides the first weights too."""
        torch.set_num_threads(config.threads)
        torch.manual_seed(seed)
        self.module = make_module().to(device()).eval()
        self._config = config
        self._seed = seed
        self._epochs_done = 0
        self._optimiser = torch.optim.AdamW(self.module.parameters(), weight_decay=config.weight_decay, fused=True)

    @property
    def finished(self) -> bool:
        return self._epochs_done >= self._config.epochs

    def run_epoch(self, examples: int, loss_of: Callable[[M, Rows, np.random.Generator], Tensor]) -> float:
        """Goes through that many examples in random batches, and returns the mean loss."""
        config = self._config
        rng = np.random.default_rng((self._seed, self._epochs_done))
        torch.manual_seed(int(rng.integers(2**31)))
        batches = np.array_split(rng.permutation(examples), math.ceil(examples / config.batch))
        total = torch.zeros((), device=device())
        self.module.train()
        for number, rows in enumerate(batches):
            progress = (self._epochs_done + (number + 0.5) / len(batches)) / config.epochs
            warm_rate = config.learning_rate * min(1, progress / _WARM_UP_SHARE)
            self._optimiser.param_groups[0]["lr"] = warm_rate * (1 + math.cos(math.pi * progress)) / 2
            self._optimiser.zero_grad()
            loss = loss_of(self.module, rows, rng)
            loss.backward()  # type: ignore[no-untyped-call]
            nn.utils.clip_grad_norm_(self.module.parameters(), 1.0, foreach=True)
            self._optimiser.step()
            total += loss.detach()
        self.module.eval()
        self._epochs_done += 1
        return total.item() / len(batches)

    def weights(self) -> Arrays:
        return arrays_of(self.module)

    def load_weights(self, weights: Arrays) -> None:
        load_module(self.module, weights)

    def state(self) -> Arrays:
        return moments_of(self._optimiser) | {_EPOCH: np.array(self._epochs_done)}

    def load_state(self, state: Arrays) -> None:
        load_moments(self._optimiser, state)
        self._epochs_done = int(state[_EPOCH])
