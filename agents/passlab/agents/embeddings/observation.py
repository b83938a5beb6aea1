"""The observation `embedding`: the shipped model's embedding of an environment's current module."""

from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from passlab.agents import storage
from passlab.agents.embeddings.model import MEAN, Model
from passlab.agents.embeddings.spectra import Spectra, run_probes
from passlab.compilers.graphs import Graph, State
from passlab.programs.program import DEFAULT_TOOLCHAIN


class Embedding:
    """Implements `observations.Probed`. Stored policies depend on its values, so new weights need a new name."""

    toolchains = (DEFAULT_TOOLCHAIN,)

    def __init__(self) -> None:
        weights, _ = storage.load(storage.shipped("pq-bert"))
        self._model = Model(weights)
        self.size = len(weights[MEAN])
        self._cache: LRUCache[tuple[str, int], NDArray[np.float32]] = LRUCache(10_000)

    def __call__(self, graph: Graph[Any], state: State[Any]) -> NDArray[np.float32]:
        key = graph.program.digest, state.node.key
        if key not in self._cache:
            [embedding] = self._model.embed(Spectra(run_probes(self._model.probes, graph, state)[None]))
            self._cache[key] = self._model.standardise(embedding)
        return self._cache[key].copy()
