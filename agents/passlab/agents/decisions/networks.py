"""The perceptrons of the cost model and of the policy."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from passlab.agents.agent import Arrays
from passlab.agents.tensors import load_module


class Perceptron(nn.Module):
    """Its weights are laid out as the evolved agents' are, which the launcher reads: `layer0` ends with the biases."""

    def __init__(self, widths: tuple[int, ...], copies: tuple[int, ...] = ()) -> None:
        """With `copies`, it is that many independent perceptrons, and its outputs have a first axis for them."""
        super().__init__()
        for number, (inputs, outputs) in enumerate(pairwise(widths)):
            weights = torch.randn(*copies, inputs + 1, outputs) / math.sqrt(2 * inputs)
            self.register_parameter(f"layer{number}", nn.Parameter(weights))

    @classmethod
    def from_weights(cls, weights: Arrays) -> Perceptron:
        shapes = [weights[f"layer{number}"].shape for number in range(len(weights))]
        network = cls((shapes[0][-2] - 1, *(shape[-1] for shape in shapes)), shapes[0][:-2])
        load_module(network, weights)
        return network

    def forward(self, values: Tensor) -> Tensor:
        for number, layer in enumerate(self.parameters()):
            values = (values.relu() if number else values) @ layer[..., :-1, :] + layer[..., -1:, :]
        return values
