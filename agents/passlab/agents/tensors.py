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
    """Each under its parameter's number and its own name."""
    moments = optimiser.state_dict()["state"].items()
    return {f"{number}/{name}": value.cpu().numpy().copy() for number, each in moments for name, value in each.items()}


def load_moments(optimiser: torch.optim.Optimizer, arrays: Arrays) -> None:
    """Other arrays are left out. Stored checkpoints have a slash or a dot after the number."""
    moments: dict[int, dict[str, Tensor]] = {}
    for key, array in arrays.items():
        if match := re.fullmatch(r"(\d+)[/.](\w+)", key):
            moments.setdefault(int(match[1]), {})[match[2]] = torch.tensor(array)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
