"""A trained embedding model: it turns spectra into embeddings and predictions. It needs only NumPy."""

import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from passlab.agents.agent import Arrays, Matrix
from passlab.agents.embeddings.spectra import PROBES, Spectra
from passlab.agents.encoders.inference import NumpyNetwork
from passlab.agents.search.knowledge import unpack
from passlab.compilers.actions import ActionSequence
from passlab.compilers.features import AUTOPHASE, AUTOPHASE_NAMES, INSTCOUNT, scaled

Part = Literal["pq-bert", "totals", "autophase", "instcount", "inst2vec"]
"""An embedding is one or more of these vectors, side by side."""

# Keys in stored weights. MEAN and DEVIATION standardise the embedding, and are there once the heads are trained.
PARTS = "inputs"
CENTROIDS = "centroids"
RELATIVE = "relative"
MEAN = "mean"
DEVIATION = "deviation"

OZ_SCALE = 30.0
"""The heads' last output is the -Oz benefit divided by this."""
_TOTAL = AUTOPHASE_NAMES.index("TotalInsts")
_MODULES_PER_BATCH = 64


def quantise(reactions: Matrix, centroids: Matrix) -> NDArray[np.intp]:
    """Cuts each reaction into sub-vectors, and gives the number of each one's nearest centroid: its sub-word.

    `centroids` has the shape (sub-spaces, centroids, width of a sub-vector).
    """
    subvectors = np.nan_to_num(reactions).reshape(-1, len(centroids), centroids.shape[2])
    codes = [
        (np.square(points).sum(1) - 2 * subvectors[:, space] @ points.T).argmin(1)
        for space, points in enumerate(centroids)
    ]
    return np.stack(codes, -1).reshape(*reactions.shape[:-1], -1)


def totals(spectra: Spectra, probes: Sequence[ActionSequence]) -> Matrix:
    """Four numbers for each probe that say exactly how it changed the instruction count.

    Two scale the change itself, and two compare it with the best of the shortest probes. A probe that failed gets the
    median change of those that ran.
    """
    changes = spectra.reactions()[..., _TOTAL]
    with warnings.catch_warnings(action="ignore"):  # NumPy warns of a module on which no probe ran.
        changes = np.nan_to_num(np.where(spectra.present, changes, np.nanmedian(changes, 1, keepdims=True)))
    removed = -np.expm1(changes)
    lengths = np.array([len(probe) for probe in probes])
    share_of_best = removed / np.maximum(removed[:, lengths == lengths.min()].max(1, keepdims=True), 1e-4)
    views = (
        np.arcsinh(100 * changes) / 2,
        4 * removed.clip(-1),
        share_of_best.clip(-1, 2),
        np.log((1 - share_of_best).clip(0, 1) + 0.01) / 2,
    )
    return np.concatenate(views, 1, dtype=np.float32)


class Model:
    def __init__(self, weights: Arrays) -> None:
        self.probes = unpack(weights[PROBES])
        self._network = NumpyNetwork(weights)
        self._parts = weights[PARTS].tobytes().decode().split()

    def _pq_bert(self, spectra: Spectra) -> Matrix:
        """The mean output of `networks.PqBert`'s encoder over the probes that ran."""
        network = self._network
        centroids = network.arrays[CENTROIDS]
        codes = quantise(spectra.reactions(bool(network.arrays[RELATIVE])), centroids)
        ids = codes + np.arange(len(centroids)) * (centroids.shape[1] + 1)
        present = spectra.present
        hidden = network.encode(network.embeddings("word")[ids].sum(2), present)
        mean = (hidden * present[..., None]).sum(1) / np.maximum(present.sum(1, keepdims=True), 1)
        return mean.astype(np.float32)

    def _part(self, name: str, spectra: Spectra, inst2vec: Matrix | None) -> Matrix:
        match name:
            case "pq-bert":
                batches = np.split(spectra.counts, range(_MODULES_PER_BATCH, len(spectra.counts), _MODULES_PER_BATCH))
                return np.concatenate([self._pq_bert(Spectra(counts)) for counts in batches])
            case "totals":
                return totals(spectra, self.probes)
            case "inst2vec":
                return np.asarray(inst2vec)
        return scaled(spectra.features, AUTOPHASE if name == "autophase" else INSTCOUNT)

    def embed(self, spectra: Spectra, inst2vec: Matrix | None = None, parts: Sequence[str] = ()) -> Matrix:
        """A row for each module, with the named parts side by side. By default they are all the model's parts."""
        vectors = [self._part(name, spectra, inst2vec) for name in parts or self._parts]
        return np.concatenate(vectors, 1, dtype=np.float32)

    def standardise(self, embeddings: Matrix) -> Matrix:
        return ((embeddings - self._network.arrays[MEAN]) / self._network.arrays[DEVIATION]).astype(np.float32)

    def predict(self, spectra: Spectra, embeddings: Matrix) -> tuple[Matrix, Matrix]:
        """For each module, a score for each pass, and the -Oz benefit in percent."""
        columns = self._network.arrays["head.0.weight"].shape[1]
        outputs = self._network.perceptron("head", self.standardise(embeddings)[:, :columns])
        benefit = np.minimum(OZ_SCALE * outputs[:, -1], 100)
        if "totals" in self._parts or "pq-bert" in self._parts:
            # A module that no probe changes, such as an empty one, gives no sign that -Oz would shrink it.
            unchanged = ~np.nan_to_num(spectra.reactions()).any(axis=(1, 2)) & spectra.present.any(1)
            benefit[unchanged] = 0
        return outputs[:, :-1], benefit
