"""Runs a trained encoder of BERT's layout on NumPy, so that sandboxes and commands need not import torch."""

import json
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from passlab.agents.agent import Arrays, Matrix

ARCHITECTURE = "architecture"
FIRST_POSITION = 2  # RoBERTa's
LAYOUTS = ("bert", "camembert", "roberta", "xlm-roberta")

_ACTIVATIONS: dict[str, Callable[[Matrix], Matrix]] = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: 0.5 * x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x * x * x))),
}


def can_run(arrays: Arrays) -> bool:
    architecture = json.loads(arrays[ARCHITECTURE].tobytes())
    return architecture["model_type"] in LAYOUTS and architecture["hidden_act"] in _ACTIVATIONS


class Weights:
    """A torch module's tensors, by their names there. It has its `roberta.Encoder`, if any, as `encoder`."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays: Arrays = {k: v.astype(np.float32) if v.dtype == np.float16 else v for k, v in arrays.items()}
        self._architecture = json.loads(arrays[ARCHITECTURE].tobytes()) if ARCHITECTURE in arrays else {}

    def linear(self, name: str, x: Matrix) -> Matrix:
        flat = x.reshape(-1, x.shape[-1]) @ self.arrays[f"{name}.weight"].T
        flat += self.arrays[f"{name}.bias"]
        return flat.reshape(*x.shape[:-1], -1)

    def perceptron(self, name: str, x: Matrix) -> Matrix:
        """The counterpart of `fitting.perceptron`."""
        return self.linear(f"{name}.3", np.maximum(self.linear(f"{name}.0", x), 0))

    def _norm(self, name: str, x: Matrix) -> Matrix:
        x = x - x.mean(-1, keepdims=True)
        x /= np.sqrt(np.square(x).mean(-1, keepdims=True) + self._architecture["layer_norm_eps"])
        normal: Matrix = x * self.arrays[f"{name}.LayerNorm.weight"] + self.arrays[f"{name}.LayerNorm.bias"]
        return normal

    def table(self, kind: str) -> Matrix:
        return self.arrays[f"encoder.model.embeddings.{kind}_embeddings.weight"]

    def encode(self, embedded: Matrix, present: NDArray[np.bool_]) -> Matrix:
        """From (rows, tokens, width) to the same. No token attends to one that is not `present`."""
        rows, length, width = embedded.shape
        heads, activation = self._architecture["num_attention_heads"], _ACTIVATIONS[self._architecture["hidden_act"]]
        x = embedded + self.table("position")[FIRST_POSITION : FIRST_POSITION + length] + self.table("token_type")[0]
        x = self._norm("encoder.model.embeddings", x)
        hidden = np.where(present, np.float32(0), np.float32(-1e9))[:, None, None]
        for number in range(self._architecture["num_hidden_layers"]):
            layer = f"encoder.model.encoder.layer.{number}"
            query, key, value = (
                self.linear(f"{layer}.attention.self.{part}", x).reshape(rows, length, heads, -1).swapaxes(1, 2)
                for part in ("query", "key", "value")
            )
            scores = (query * (width // heads) ** -0.5) @ key.swapaxes(2, 3) + hidden
            np.exp(scores - scores.max(-1, keepdims=True), out=scores)
            mixed = (scores @ value / scores.sum(-1, keepdims=True)).swapaxes(1, 2).reshape(x.shape)
            x = self._norm(f"{layer}.attention.output", x + self.linear(f"{layer}.attention.output.dense", mixed))
            wide = activation(self.linear(f"{layer}.intermediate.dense", x))
            x = self._norm(f"{layer}.output", x + self.linear(f"{layer}.output.dense", wide))
        return x
