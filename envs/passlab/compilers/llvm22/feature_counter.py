"""The feature counter, compiled for LLVM 22."""

import numpy as np

from passlab.compilers.feature_counter import module_counter
from passlab.compilers.features import SIZE, Features
from passlab.compilers.kernels import kernel
from passlab.compilers.llvm22 import accessors

_count_module = module_counter(accessors)


@kernel
def _count_cached(module: int, out: Features) -> None:
    _count_module(module, out)


def count_features(module: int) -> Features:
    out = np.zeros(SIZE, np.int32)
    _count_cached(module, out)
    return out
