"""Reads a trained policy from its safetensors file, and runs it in plain Python."""

import json
import math
import struct
from collections.abc import Mapping
from operator import mul
from pathlib import Path
from typing import Any, NamedTuple

from passlab.builds.policy import SHIPPED
from passlab.builds.policy.decisions import FEATURES, VERSION, feature_row
from passlab.errors import InputError
from passlab.files import read_within

TOOLCHAIN = "decisions"
COST_MODEL = "o4-decision-cost"
ACTIONS = ("leave", "switch")
"""A network has an output for each."""

_FORMATS = {"F32": "f", "F64": "d"}
_NORM_EPSILON = 1e-5
_MOST_MEGABYTES = 4

Matrix = list[list[float]]


class _UnusableError(Exception):
    """The file is whole, but the launcher cannot apply it. The message says why."""


class _Layer(NamedTuple):
    columns: Matrix
    """The weights of each output."""
    biases: list[float]
    norm: tuple[list[float], list[float]] | None = None
    """The scales and shifts of a layer normalisation."""

    def apply(self, inputs: list[float]) -> list[float]:
        # Sums are exact, so they are the same in every version of Python.
        sums = (math.fsum(map(mul, inputs, column)) for column in self.columns)
        outputs = [total + bias for total, bias in zip(sums, self.biases, strict=True)]
        if self.norm is None:
            return outputs
        mean = math.fsum(outputs) / len(outputs)
        spread = math.sqrt(math.fsum((value - mean) ** 2 for value in outputs) / len(outputs) + _NORM_EPSILON)
        return [
            (value - mean) / spread * scale + shift for value, scale, shift in zip(outputs, *self.norm, strict=True)
        ]


def _read_arrays(data: bytes) -> tuple[dict[str, Matrix], dict[str, Any]]:
    """Each array as a list of rows, and the facts that passlab stores with them."""
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    facts = json.loads(header.pop("__metadata__")["passlab"])
    if facts["toolchain"] != f"{TOOLCHAIN}-{VERSION}":
        raise _UnusableError(f"it is for {facts['toolchain']}, and not for {TOOLCHAIN}-{VERSION}")
    arrays = {}
    for name, entry in header.items():
        count = math.prod(entry["shape"])
        values = struct.unpack_from(f"<{count}{_FORMATS[entry['dtype']]}", data, start + entry["data_offsets"][0])
        if not all(map(math.isfinite, values)):
            raise _UnusableError("its weights are not finite")
        width = entry["shape"][-1]
        arrays[name] = [list(values[first : first + width]) for first in range(0, count, width)]
    return arrays, facts


def _perceptron(arrays: Mapping[str, Matrix]) -> list[_Layer]:
    """The layout of the evolved agents, in which a layer has a row for each input and then its biases."""
    matrices = (arrays[f"layer{number}"] for number in range(len(arrays)))
    return [_Layer([list(column) for column in zip(*rows[:-1], strict=True)], rows[-1]) for rows in matrices]


def _torch_network(arrays: Mapping[str, Matrix]) -> list[_Layer]:
    """The layout of `ppo`, `reinforce` and `actor-critic`, whose body repeats a linear layer, a norm and a ReLU."""
    if any(not name.startswith(("body.", "policy.", "value.")) for name in arrays):
        raise _UnusableError("its network has an LSTM or a module of your own")
    layers: list[_Layer] = []
    while f"body.{3 * len(layers)}.weight" in arrays:
        linear = f"body.{3 * len(layers)}"
        norm = f"body.{3 * len(layers) + 1}"
        scales_and_shifts = arrays[f"{norm}.weight"][0], arrays[f"{norm}.bias"][0]
        layers.append(_Layer(arrays[f"{linear}.weight"], arrays[f"{linear}.bias"][0], scales_and_shifts))
    return [*layers, _Layer(arrays["policy.weight"], arrays["policy.bias"][0])]


def _read_network(data: bytes) -> tuple[list[_Layer], list[float]]:
    """The layers, and the inputs that follow a decision's features."""
    arrays, facts = _read_arrays(data)
    if facts["agent"]["name"] == COST_MODEL:
        raise _UnusableError("it is the cost model, and not the policy that the next step trains through it")
    if "layer0" not in arrays and "policy.weight" not in arrays:
        raise _UnusableError("its agent is not lm-ma-es, es, ppo, reinforce, actor-critic or o4-decisions")
    layers = _perceptron(arrays) if "layer0" in arrays else _torch_network(arrays)
    agent = facts["agent"]
    # An agent's mask allows both actions at every decision.
    mask = [1.0] * len(ACTIONS) if agent.get("mask") else []
    has_usual_inputs = len(layers[0].columns[0]) == len(FEATURES) + len(mask)
    has_usual_outputs = tuple(agent.get("actions", ACTIONS)) == ACTIONS and agent.get("top_k", 1) == 1
    if not (has_usual_inputs and has_usual_outputs):
        raise _UnusableError("it was trained with another observation, history, actions or top_k")
    return layers, mask


class Policy:
    def __init__(self, data: bytes, name: str) -> None:
        """Raises InputError, which has the file's name, unless the data are weights that can be applied."""
        try:
            self._layers, self._mask = _read_network(data)
        except (_UnusableError, ValueError, LookupError, TypeError, AttributeError, struct.error) as error:
            cause = error if isinstance(error, _UnusableError) else "it is not a whole file of passlab's weights"
            fix = f"give the weights.safetensors of a run with `toolchain: {TOOLCHAIN}`"
            raise InputError(f"cannot use the policy {name} ({cause}): {fix}") from None

    def score(self, features: Mapping[int, float]) -> float:
        """How much the policy prefers to switch. It switches if this is above zero."""
        values = feature_row(features) + self._mask
        for layer in self._layers[:-1]:
            values = [max(value, 0.0) for value in layer.apply(values)]
        leave, switch = self._layers[-1].apply(values)
        return switch - leave


def read_policy(path: str = "") -> Policy:
    """The policy in a file or, with no path, the shipped one. Raises InputError if it cannot be used."""
    if path:
        return Policy(read_within(Path(path), _MOST_MEGABYTES), path)
    # The module's loader can read the file from a zip archive too, as in the launcher that is one file.
    loader: Any = __spec__.loader
    return Policy(loader.get_data(SHIPPED), SHIPPED)
