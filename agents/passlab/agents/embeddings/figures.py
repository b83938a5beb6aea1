"""The figures of the embeddings' paper: spectra, the error of quantisation, and a map of the embeddings."""

from collections import Counter
from pathlib import Path

import numpy as np

from passlab.agents.agent import Matrix
from passlab.agents.embeddings.labels import Labels
from passlab.agents.embeddings.spectra import Spectra
from passlab.agents.figures import drawing
from passlab.compilers.features import AUTOPHASE_NAMES
from passlab.compilers.passes import PASSES

_PROGRAMS_MAPPED = 800
_PASSES_IN_LEGEND = 8


def plot_spectra(path: Path, spectra: Spectra) -> None:
    """Draws three programs' spectra: one that reacts strongly, a median one and a weak one. A failed probe is grey."""
    reactions = spectra.reactions()
    strongest_first = np.argsort(-np.abs(np.nan_to_num(reactions)).sum(axis=(1, 2)))
    with drawing(path, 10, 9) as figure:
        for axes, quantile in zip(figure.subplots(3, sharex=True), (0.1, 0.5, 0.8), strict=True):
            row = strongest_first[int(quantile * len(reactions))]
            image = axes.imshow(reactions[row], "RdBu_r", aspect="auto", vmin=-1.5, vmax=1.5)
            axes.set(ylabel="probe", facecolor="grey", title=f"a program that reacts more than {1 - quantile:.0%} do")
        axes.set_xticks(range(len(AUTOPHASE_NAMES)), AUTOPHASE_NAMES, rotation=90, fontsize=7)
        figure.colorbar(image, ax=figure.axes, label="log(1 + after) - log(1 + before)", shrink=0.5)


def plot_reconstruction(path: Path, squared_errors: Matrix, subvectors: int) -> None:
    features = np.arange(len(AUTOPHASE_NAMES))
    colours = [f"C{subvector % 10}" for subvector in features * subvectors // len(features)]
    with drawing(path, 10, 4.5) as figure:
        axes = figure.subplots()
        axes.bar(features, np.sqrt(squared_errors.mean(axis=0)), color=colours)
        axes.set_xticks(features, AUTOPHASE_NAMES, rotation=90, fontsize=7)
        axes.set(ylabel="root mean square error", title="Reconstruction error, coloured by sub-space")


def plot_map(path: Path, embeddings: Matrix, labels: Labels, seed: int) -> None:
    """Draws the embeddings in two dimensions, coloured by each task's label. It needs at least four programs."""
    from sklearn.manifold import TSNE

    rows = np.random.default_rng(seed).permutation(len(embeddings))[:_PROGRAMS_MAPPED]
    if len(rows) < 4:
        return
    x, y = TSNE(perplexity=min(30, len(rows) / 4), init="random", random_state=seed).fit_transform(embeddings[rows]).T
    best = np.array([PASSES[labels.best[row].argmax()] if labels.improvable[row] else "none" for row in rows])
    with drawing(path, 11, 5) as figure:
        left, right = figure.subplots(1, 2)
        left.scatter(x, y, s=8, color="lightgrey")
        for name, _ in Counter(best).most_common(_PASSES_IN_LEGEND):
            left.scatter(x[best == name], y[best == name], s=8, label=name)
        figure.legend(loc="outside left upper")
        figure.colorbar(right.scatter(x, y, s=8, c=labels.oz_benefit[rows], vmin=0), label="percent")
        for axes, title in ((left, "best pass"), (right, "-Oz benefit")):
            axes.set(title=f"t-SNE of the embeddings, by {title}", xticks=[], yticks=[])
