"""What the cost model has to beat, and the plot of them all."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingRegressor

from passlab.agents.agent import Matrix
from passlab.agents.figures import drawing, label_plainly
from passlab.agents.o4.samples import Samples
from passlab.compilers.features import AUTOPHASE

_TREE_SAMPLES, _TREES = 300_000, 200
_TITLES = {"model": "the cost model", "trees": "trees on Autophase", "pass_mean": "each pass's mean"}


def _table(samples: Samples, rows: NDArray[np.intp], passes: NDArray[np.intp]) -> Matrix:
    counts = samples.features[rows, AUTOPHASE] / np.maximum(samples.before[rows], 1)
    return np.column_stack([passes, samples.before[rows], counts]).astype(np.float32)


def _pass_means(values: Matrix) -> Matrix:
    means: Matrix = np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)
    return means


def fit(train: Samples, seed: int) -> dict[str, Callable[[Samples], Matrix]]:
    """Predictors of rewards. The last two predict gains, which become rewards just as the model's do."""
    gains = train.gains
    active = (np.nan_to_num(gains) != 0).any(axis=0)
    rows, passes = np.random.default_rng(seed).permutation(np.argwhere(np.isfinite(gains) & active))[:_TREE_SAMPLES].T
    trees = HistGradientBoostingRegressor(
        max_iter=_TREES, max_leaf_nodes=63, categorical_features=[0], random_state=seed
    )
    if len(rows):
        trees.fit(_table(train, rows, passes), gains[rows, passes])

    def by_trees(samples: Samples) -> Matrix:
        predicted, (rows, passes) = np.zeros_like(samples.counts), np.nonzero(np.isfinite(samples.counts) & active)
        if len(rows):
            predicted[rows, passes] = trees.predict(_table(samples, rows, passes))
        return samples.as_rewards(predicted)

    return {
        "zero": lambda samples: np.zeros_like(samples.counts),
        "pass_mean": lambda samples: np.broadcast_to(_pass_means(train.rewards), samples.counts.shape),
        "pass_mean_gain": lambda samples: samples.as_rewards(_pass_means(gains)),
        "trees": by_trees,
    }


def plot(path: Path, true: Matrix, predictions: Mapping[str, Matrix]) -> None:
    shown = [name for name in _TITLES if name in predictions]
    with drawing(path, 0.5 + 3.8 * len(shown), 4.2) as figure:
        for axes, name in zip(
            figure.subplots(1, len(shown), squeeze=False, sharex=True, sharey=True)[0], shown, strict=True
        ):
            axes.scatter(true, predictions[name], s=3, alpha=0.25, linewidths=0)
            axes.plot(*[[np.nanmin(true), np.nanmax(true)]] * 2, color="grey", linewidth=0.8)
            axes.set_xscale("symlog", linthresh=0.1)
            axes.set_yscale("symlog", linthresh=0.1)
            for axis in (axes.xaxis, axes.yaxis):
                label_plainly(axis)
            axes.tick_params(labelsize="x-small")
            mse = np.nanmean(np.square(predictions[name] - true))
            axes.set(title=f"{_TITLES[name]}: MSE {mse:.3g}", xlabel="true reward", ylabel="predicted reward")
            axes.label_outer()
