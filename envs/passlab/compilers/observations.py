"""What an agent can see of a module."""

import functools
from collections.abc import Callable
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
from passlab.plugins import Plugins


class Probed(Protocol):
    """A vector that takes more than a module's features to compute. An entry point names a class of this kind.

    A class that works on only some kinds of toolchain lists them in an attribute `toolchains`.
    """

    size: int

    def __call__(self, graph: Graph[Any], state: State[Any]) -> NDArray[np.float32]:
        """This runs inside sandboxes."""


class Vector(NamedTuple):
    size: int
    dtype: type[np.int64] | type[np.float32]
    compute: Callable[[Features], NDArray[Any]]

    def __call__(self, features: Features) -> NDArray[Any]:
        return self.compute(features).astype(self.dtype)


def _share(counts: Features, features: Features) -> NDArray[np.float64]:
    return counts / max(features.item(INSTRUCTIONS), 1)


VECTORS = {
    "autophase": Vector(len(AUTOPHASE_NAMES), np.int64, lambda f: f[AUTOPHASE]),
    "autophase_norm": Vector(len(AUTOPHASE_NAMES), np.float32, lambda f: _share(f[AUTOPHASE], f)),
    "instcount": Vector(len(INSTCOUNT_NAMES), np.int64, lambda f: f[INSTCOUNT]),
    # CompilerGym leaves the total out, since it would always be 1.
    "instcount_norm": Vector(len(INSTCOUNT_NAMES) - 1, np.float32, lambda f: _share(f[INSTCOUNT][1:], f)),
}
_BUILT_IN = (*VECTORS, "ir", "inst2vec", "programl")
_OBSERVATIONS = Plugins("observation", dict.fromkeys(_BUILT_IN, ""))


@functools.cache
def probed(name: str) -> Probed | None:
    """None for a built-in observation. Raises InputError for a name that is unknown, or that two things have."""
    if _OBSERVATIONS.check(name) in _BUILT_IN:
        return None
    observation: Probed = _OBSERVATIONS.load(name)()
    return observation


def check_offered(name: str, toolchain: Toolchain) -> None:
    """Raises InputError if an observation needs another toolchain or sandbox."""
    if name in _BUILT_IN:
        needs_other = name not in VECTORS and name not in toolchain.observations
    else:
        needs_other = toolchain.kind not in getattr(probed(name), "toolchains", [toolchain.kind])
    if needs_other:
        sandboxes = [
            each for each in toolchain.other_sandboxes if name in find_toolchain(toolchain.name, each).observations
        ]
        raise InputError(
            f"the {name} observation needs " + (f"sandbox='{sandboxes[0]}'" if sandboxes else "another toolchain")
        )


def size_of(name: str) -> int | None:
    """None if the observation is not a vector."""
    vector = probed(name) or VECTORS.get(name)
    return vector.size if vector else None
