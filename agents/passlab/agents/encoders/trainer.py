"""Trains a torch module an epoch at a time, on a GPU if there is one, and in a way that a checkpoint can resume."""

import math
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from passlab.agents.agent import Arrays
from passlab.agents.encoders.config import TrainingConfig
from passlab.agents.tensors import load_module, load_moments, moments_of

M = TypeVar("M", bound=nn.Module)
Loss = Callable[[NDArray[np.intp], np.random.Generator], Tensor]
"""Takes the numbers of a batch's examples."""
_WARM_UP = 0.05
_EPOCH = "epoch"


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def tensor(array: NDArray[Any]) -> Tensor:
    return torch.tensor(array, device=device())


def perceptron(inputs: int, hidden: int, outputs: int, dropout: float = 0.0) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, outputs))


def load_into(module: M, arrays: Arrays) -> M:
    load_module(module, arrays)
    return module.to(device()).eval()


class Trainer(Generic[M]):
    def __init__(self, make: Callable[[], M], config: TrainingConfig, seed: int) -> None:
        torch.set_num_threads(config.threads)
        torch.manual_seed(seed)
        self.module, self._config, self._seed, self.epochs = make().to(device()).eval(), config, seed, 0
        self._optimiser = torch.optim.AdamW(self.module.parameters(), weight_decay=config.weight_decay, fused=True)

    @property
    def finished(self) -> bool:
        return self.epochs >= self._config.epochs

    def epoch(self, examples: int, loss: Loss) -> float:
        """The mean loss."""
        config, rng = self._config, np.random.default_rng((self._seed, self.epochs))
        torch.manual_seed(int(rng.integers(2**31)))
        batches = np.array_split(rng.permutation(examples), math.ceil(examples / config.batch))
        total = torch.zeros((), device=device())
        self.module.train()
        for number, batch in enumerate(batches):
            done = (self.epochs + (number + 0.5) / len(batches)) / config.epochs
            rate = config.learning_rate * min(1, done / _WARM_UP) * (1 + math.cos(math.pi * done)) / 2
            self._optimiser.param_groups[0]["lr"] = rate
            self._optimiser.zero_grad()
            (value := loss(batch, rng)).backward()  # type: ignore[no-untyped-call]
            nn.utils.clip_grad_norm_(self.module.parameters(), 1.0, foreach=True)
            self._optimiser.step()
            total += value.detach()
        self.module.eval()
        self.epochs += 1
        return total.item() / len(batches)

    def state(self) -> Arrays:
        return moments_of(self._optimiser) | {_EPOCH: np.array(self.epochs)}

    def load_state(self, arrays: Arrays) -> None:
        load_moments(self._optimiser, arrays)
        self.epochs = int(arrays[_EPOCH])
