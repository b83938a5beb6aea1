"""Runs trained networks on NumPy, so that sandboxes and commands do not have to import torch."""

import json
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from passlab.agents.agent import Arrays, Matrix

ARCHITECTURE = "architecture"
"""The key of the encoder's architecture in stored weights."""
FIRST_POSITION = 2
"""The number that RoBERTa gives to the position of the first token."""

_MODEL_TYPES = ("bert", "camembert", "roberta", "xlm-roberta")


def _gelu(x: Matrix) -> Matrix:
    cubed = x * x * x
    inner = 0.7978846 * (x + 0.044715 * cubed)
    activated: Matrix = 0.5 * x * (1 + np.tanh(inner))
    return activated


_ACTIVATIONS: dict[str, Callable[[Matrix], Matrix]] = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": _gelu,
}


def can_run(weights: Arrays) -> bool:
    """Whether the encoder in these weights is of a kind that `NumpyNetwork.encode` implements."""
    architecture = json.loads(weights[ARCHITECTURE].tobytes())
    return architecture["model_type"] in _MODEL_TYPES and architecture["hidden_act"] in _ACTIVATIONS


class NumpyNetwork:
    """Runs the layers of a torch module by their names. The module's `Encoder` must be named `encoder`."""

    def __init__(self, weights: Arrays) -> None:
        self.arrays: Arrays = {
            name: array.astype(np.float32) if array.dtype == np.float16 else array for name, array in weights.items()
        }
        self._architecture = json.loads(weights[ARCHITECTURE].tobytes()) if ARCHITECTURE in weights else {}

    def linear(self, name: str, x: Matrix) -> Matrix:
        flat = x.reshape(-1, x.shape[-1]) @ self.arrays[f"{name}.weight"].T
        flat += self.arrays[f"{name}.bias"]
        return flat.reshape(*x.shape[:-1], -1)

    def perceptron(self, name: str, x: Matrix) -> Matrix:
        """Runs a module that `trainer.perceptron` made."""
        return self.linear(f"{name}.3", np.maximum(self.linear(f"{name}.0", x), 0))

    def embeddings(self, kind: str) -> Matrix:
        """The encoder's table of `word`, `position` or `token_type` embeddings."""
        return self.arrays[f"encoder.model.embeddings.{kind}_embeddings.weight"]

    def encode(self, embedded: Matrix, present: NDArray[np.bool_]) -> Matrix:
        """Runs the encoder on (rows, tokens, width). No token attends to one that is not `present`."""
        activation = _ACTIVATIONS[self._architecture["hidden_act"]]
        positions = self.embeddings("position")[FIRST_POSITION : FIRST_POSITION + embedded.shape[1]]
        x = self._layer_norm("encoder.model.embeddings", embedded + positions + self.embeddings("token_type")[0])
        mask = np.where(present, np.float32(0), np.float32(-1e9))[:, None, None]
        for number in range(self._architecture["num_hidden_layers"]):
            layer = f"encoder.model.encoder.layer.{number}"
            attended = self._attention(f"{layer}.attention.self", x, mask)
            x = x + self.linear(f"{layer}.attention.output.dense", attended)
            x = self._layer_norm(f"{layer}.attention.output", x)
            wide = activation(self.linear(f"{layer}.intermediate.dense", x))
            x = self._layer_norm(f"{layer}.output", x + self.linear(f"{layer}.output.dense", wide))
        return x

    def _attention(self, name: str, x: Matrix, mask: Matrix) -> Matrix:
        rows, length, width = x.shape
        heads = self._architecture["num_attention_heads"]
        query, key, value = (
            self.linear(f"{name}.{part}", x).reshape(rows, length, heads, -1).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        scores = (query * (width // heads) ** -0.5) @ key.swapaxes(2, 3) + mask
        np.exp(scores - scores.max(-1, keepdims=True), out=scores)
        attended: Matrix = scores @ value / scores.sum(-1, keepdims=True)
        return attended.swapaxes(1, 2).reshape(x.shape)

    def _layer_norm(self, name: str, x: Matrix) -> Matrix:
        x = x - x.mean(-1, keepdims=True)
        x /= np.sqrt(np.square(x).mean(-1, keepdims=True) + self._architecture["layer_norm_eps"])
        normalised: Matrix = x * self.arrays[f"{name}.LayerNorm.weight"] + self.arrays[f"{name}.LayerNorm.bias"]
        return normalised
