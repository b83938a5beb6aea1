"""Turns torch's modules and optimisers into the arrays that checkpoints hold, and back."""

import re

import torch
from torch import Tensor, nn

from passlab.agents.agent import Arrays


def arrays_of(module: nn.Module) -> Arrays:
    return {name: value.detach().cpu().numpy().copy() for name, value in module.state_dict().items()}


def load_module(module: nn.Module, arrays: Arrays) -> None:
    module.load_state_dict({name: torch.tensor(arrays[name]) for name in module.state_dict()})


def moments_of(optimiser: torch.optim.Optimizer) -> Arrays:
    """The optimiser's running averages, each under a key such as `3/exp_avg` for parameter 3."""
    return {
        f"{number}/{name}": value.cpu().numpy().copy()
        for number, moments in optimiser.state_dict()["state"].items()
        for name, value in moments.items()
    }


def load_moments(optimiser: torch.optim.Optimizer, arrays: Arrays) -> None:
    """The inverse of `moments_of`, which ignores other keys. Checkpoints of version 0.2 have a dot for the slash."""
    moments: dict[int, dict[str, Tensor]] = {}
    for key, array in arrays.items():
        if match := re.fullmatch(r"(\d+)[/.](\w+)", key):
            moments.setdefault(int(match[1]), {})[match[2]] = torch.tensor(array)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
