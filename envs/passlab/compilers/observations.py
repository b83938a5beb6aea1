"""What an agent can see of a program."""

import functools
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from passlab.compilers.features import (
    AUTOPHASE,
    AUTOPHASE_NAMES,
    INSTCOUNT,
    INSTCOUNT_NAMES,
    INSTRUCTIONS,
    Features,
)
from passlab.compilers.graphs import Graph, State
from passlab.compilers.toolchains import Toolchain, find_toolchain
from passlab.errors import InputError
from passlab.plugins import Plugins, describe_error

Vector = NDArray[np.float32]


class Probed(Protocol):
    """A vector that takes more than a program's features to compute. A plugin's observation is a class of this kind.

    A class that works on only some kinds of toolchain lists them in an attribute `toolchains`.
    """

    size: int

    def __call__(self, graph: Graph[Any], state: State[Any]) -> Vector:
        """Runs inside sandboxes."""


class FeatureVector(NamedTuple):
    """An observation that follows from a program's features, and so needs no job of its own."""

    size: int
    select: Callable[[Features], NDArray[Any]]

    def __call__(self, features: Features) -> Vector:
        """Counts are given as float32 too, since many learning libraries take nothing else."""
        return self.select(features).astype(np.float32)


def _shares(counts: Features, features: Features) -> NDArray[np.float64]:
    return counts / max(features.item(INSTRUCTIONS), 1)


VECTORS = {
    "autophase": FeatureVector(len(AUTOPHASE_NAMES), lambda f: f[AUTOPHASE]),
    "autophase_norm": FeatureVector(len(AUTOPHASE_NAMES), lambda f: _shares(f[AUTOPHASE], f)),
    "instcount": FeatureVector(len(INSTCOUNT_NAMES), lambda f: f[INSTCOUNT]),
    # CompilerGym leaves the total out, since it would always be 1.
    "instcount_norm": FeatureVector(len(INSTCOUNT_NAMES) - 1, lambda f: _shares(f[INSTCOUNT][1:], f)),
}
GRAPH = "graph"
FROM_TEXT = ("ir", "inst2vec", "programl")
"""The observations that show the names of local values, which a sandbox otherwise discards for speed."""
_BUILT_IN = (*VECTORS, GRAPH, *FROM_TEXT)
_OBSERVATIONS = Plugins("observation", dict.fromkeys(_BUILT_IN, ""))


@functools.cache
def probed(name: str) -> Probed | None:
    """A plugin's observation, or None for a built-in one. Raises InputError for a name that is unknown or taken."""
    if _OBSERVATIONS.check(name) in _BUILT_IN:
        return None
    make = _OBSERVATIONS.load(name)
    try:
        observation: Probed = make()
    except Exception as error:
        raise InputError(f"cannot make the observation '{name}' with no arguments: {describe_error(error)}") from error
    if not callable(observation) or not isinstance(getattr(observation, "size", None), Integral):
        raise InputError(f"the observation '{name}' must be a class with a `size` and a `__call__(graph, state)`")
    return observation


def compute(name: str, graph: Graph[Any], state: State[Any]) -> Any:
    """Any observation of a state. Runs inside sandboxes."""
    if name in VECTORS:
        return VECTORS[name](state.features)
    plugin = probed(name)
    if plugin is None:
        return graph.observe(state, name)
    vector = np.asarray(plugin(graph, state), np.float32)
    if vector.shape != (plugin.size,):
        raise InputError(f"the observation '{name}' gave the shape {vector.shape}, but its size is {plugin.size}")
    return vector


def check_offered(name: str, toolchain: Toolchain) -> None:
    """Raises InputError if an observation needs another toolchain or sandbox."""
    if plugin := probed(name):
        is_offered = toolchain.kind in getattr(plugin, "toolchains", [toolchain.kind])
    else:
        is_offered = name in VECTORS or name in toolchain.observations
    if is_offered:
        return
    for sandbox in toolchain.other_sandboxes:
        if name in find_toolchain(toolchain.name, sandbox).observations:
            raise InputError(f"the {name} observation needs sandbox='{sandbox}'")
    raise InputError(f"the {name} observation needs another toolchain")


def size_of(name: str) -> int | None:
    """The length of an observation, or None if it is not a vector."""
    vector = probed(name) or VECTORS.get(name)
    return vector.size if vector else None
