"""What an agent can see of a module."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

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
from passlab.plugins import Plugins

if TYPE_CHECKING:
    from passlab.compilers.pass_graph import State, StateGraph


class Probed(Protocol):
    """A vector that takes more than a module's features to compute. An entry point names a class of this kind."""

    size: int

    def __call__(self, graph: "StateGraph", state: "State") -> NDArray[np.float32]:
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
IR = "ir"
COMPILER_GYM_ONLY = ("inst2vec", "programl")
_BUILT_IN = (*VECTORS, IR, *COMPILER_GYM_ONLY)
_OBSERVATIONS = Plugins("observation", dict.fromkeys(_BUILT_IN, ""))


@functools.cache
def probed(name: str) -> Probed | None:
    """None for a built-in observation. Raises InputError for an unknown one."""
    if name in _BUILT_IN:
        return None
    observation: Probed = _OBSERVATIONS.load(name)()
    return observation


def size_of(name: str) -> int | None:
    """None if the observation is not a vector."""
    vector = VECTORS.get(name) or probed(name)
    return vector.size if vector else None
