"""The shipped embedding as an observation."""

from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from passlab.agents import storage
from passlab.agents.embeddings.model import Model
from passlab.agents.embeddings.spectra import Spectra, react
from passlab.compilers.graphs import Graph, State
from passlab.programs.program import DEFAULT_TOOLCHAIN


class Embedding:
    """Implements `observations.Probed`. Stored policies depend on its values, so new weights need a new name."""

    toolchains = (DEFAULT_TOOLCHAIN,)

    def __init__(self) -> None:
        arrays, _ = storage.load(storage.shipped("pq-bert"))
        self._model, self.size = Model(arrays), len(arrays["mean"])
        self._seen: LRUCache[tuple[str, int], NDArray[np.float32]] = LRUCache(10_000)

    def __call__(self, graph: Graph[Any], state: State[Any]) -> NDArray[np.float32]:
        if (key := (graph.program.digest, state.node.key)) not in self._seen:
            [embedding] = self._model.embed(Spectra(react(self._model.probes, graph, state)[None]))
            self._seen[key] = self._model.standardise(embedding)
        return self._seen[key].copy()
