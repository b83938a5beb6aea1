"""From spectra to embeddings and predictions, on NumPy alone, so that it also runs inside sandboxes."""

import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from passlab.agents.agent import Arrays, Matrix
from passlab.agents.embeddings.spectra import PROBES, TOTAL, Spectra
from passlab.agents.encoders.inference import Weights
from passlab.agents.search.knowledge import unpack
from passlab.compilers.actions import ActionSequence
from passlab.compilers.features import AUTOPHASE, INSTCOUNT, scaled

Input = Literal["pq-bert", "totals", "autophase", "instcount", "inst2vec"]
CENTROIDS, RELATIVE, INPUTS = "centroids", "relative", "inputs"
OZ_SCALE = 30.0
"""The head gives the -Oz benefit divided by this."""
_MODULES_TOGETHER = 64


def quantise(reactions: Matrix, centroids: Matrix) -> NDArray[np.intp]:
    """The nearest of each sub-space's centroids, (sub-spaces, centroids, width), to each sub-vector."""
    parts = np.nan_to_num(reactions).reshape(-1, len(centroids), centroids.shape[2])
    codes = [(np.square(own).sum(1) - 2 * parts[:, m] @ own.T).argmin(1) for m, own in enumerate(centroids)]
    return np.stack(codes, -1).reshape(*reactions.shape[:-1], -1)


def totals(spectra: Spectra, probes: Sequence[ActionSequence]) -> Matrix:
    """How each probe changed the instruction count, unquantised: by itself, and against the best short probe.

    A probe that failed is given the median of those that ran.
    """
    changes = spectra.reactions()[..., TOTAL]
    with warnings.catch_warnings(action="ignore"):  # where none ran
        changes = np.nan_to_num(np.where(spectra.present, changes, np.nanmedian(changes, 1, keepdims=True)))
    removed, lengths = -np.expm1(changes), np.array([len(probe) for probe in probes])
    shares = removed / np.maximum(removed[:, lengths == lengths.min()].max(1, keepdims=True), 1e-4)
    views = (
        np.arcsinh(100 * changes) / 2,
        4 * removed.clip(-1),
        shares.clip(-1, 2),
        np.log((1 - shares).clip(0, 1) + 0.01) / 2,
    )
    return np.concatenate(views, 1, dtype=np.float32)


class Model:
    def __init__(self, arrays: Arrays) -> None:
        self.probes, self._weights = unpack(arrays[PROBES]), Weights(arrays)
        self._inputs = arrays[INPUTS].tobytes().decode().split()

    def _pq_bert(self, spectra: Spectra) -> Matrix:
        """The counterpart of `networks.PqBert`, pooled over the probes that ran."""
        weights, present = self._weights, spectra.present
        centroids = weights.arrays[CENTROIDS]
        codes = quantise(spectra.reactions(bool(weights.arrays[RELATIVE])), centroids)
        ids = codes + np.arange(len(centroids)) * (centroids.shape[1] + 1)
        hidden = weights.encode(weights.table("word")[ids].sum(2), present)
        pooled: Matrix = (hidden * present[..., None]).sum(1) / np.maximum(present.sum(1, keepdims=True), 1)
        return pooled

    def embed(self, spectra: Spectra, inst2vec: Matrix | None = None, names: Sequence[str] = ()) -> Matrix:
        """The named parts, or else all the model's, side by side."""
        parts = []
        for name in names or self._inputs:
            if name == "pq-bert":
                groups = np.split(spectra.counts, range(_MODULES_TOGETHER, len(spectra.counts), _MODULES_TOGETHER))
                parts.append(np.concatenate([self._pq_bert(Spectra(group)) for group in groups]))
            elif name == "totals":
                parts.append(totals(spectra, self.probes))
            elif name == "inst2vec":
                parts.append(np.asarray(inst2vec))
            else:
                parts.append(scaled(spectra.features, AUTOPHASE if name == "autophase" else INSTCOUNT))
        return np.concatenate(parts, 1, dtype=np.float32)

    def standardise(self, embeddings: Matrix) -> Matrix:
        return ((embeddings - self._weights.arrays["mean"]) / self._weights.arrays["deviation"]).astype(np.float32)

    def predict(self, spectra: Spectra, embeddings: Matrix) -> tuple[Matrix, Matrix]:
        """A score for each pass, and the -Oz benefit in percent."""
        read = self._weights.arrays["head.0.weight"].shape[1]
        outputs = self._weights.perceptron("head", self.standardise(embeddings)[:, :read])
        benefit = np.minimum(OZ_SCALE * outputs[:, -1], 100)
        # An empty module has nothing to lose, and one that no probe changes gives no sign that it has.
        unmoved = ~np.nan_to_num(spectra.reactions()).any(axis=(1, 2)) & spectra.present.any(1)
        return outputs[:, :-1], np.where(unmoved & ("totals" in self._inputs or "pq-bert" in self._inputs), 0, benefit)
