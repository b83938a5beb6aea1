"""What an agent can see of a module."""

from collections.abc import Callable
from typing import Any, NamedTuple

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
NAMES = (*VECTORS, IR, *COMPILER_GYM_ONLY)
