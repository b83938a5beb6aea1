"""Simple predictors of a pass's reward, which the cost model is compared with."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingRegressor

from passlab.agents.agent import Matrix
from passlab.agents.figures import drawing, label_plainly
from passlab.agents.o4.samples import Samples
from passlab.compilers.features import AUTOPHASE

_MOST_TREE_SAMPLES = 300_000
_PLOTTED = {"model": "the cost model", "trees": "trees on Autophase", "pass_mean": "each pass's mean"}


def _tree_inputs(samples: Samples, rows: NDArray[np.intp], passes: NDArray[np.intp]) -> Matrix:
    shares = samples.features[rows, AUTOPHASE] / np.maximum(samples.before[rows], 1)
    return np.column_stack([passes, samples.before[rows], shares]).astype(np.float32)


def _pass_means(values: Matrix) -> Matrix:
    means: Matrix = np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)
    return means


def fit_baselines(train: Samples, seed: int) -> dict[str, Callable[[Samples], Matrix]]:
    """Functions that predict rewards, by name. `pass_mean_gain` and `trees` predict gains and convert them."""
    gains = train.gains
    ever_active = (np.nan_to_num(gains) != 0).any(axis=0)
    candidates = np.argwhere(np.isfinite(gains) & ever_active)
    rows, passes = np.random.default_rng(seed).permutation(candidates)[:_MOST_TREE_SAMPLES].T
    trees = HistGradientBoostingRegressor(max_iter=200, max_leaf_nodes=63, categorical_features=[0], random_state=seed)
    if len(rows):
        trees.fit(_tree_inputs(train, rows, passes), gains[rows, passes])

    def predict_by_trees(samples: Samples) -> Matrix:
        predicted = np.zeros_like(samples.counts)
        rows, passes = np.nonzero(np.isfinite(samples.counts) & ever_active)
        if len(rows):
            predicted[rows, passes] = trees.predict(_tree_inputs(samples, rows, passes))
        return samples.as_rewards(predicted)

    return {
        "zero": lambda samples: np.zeros_like(samples.counts),
        "pass_mean": lambda samples: np.broadcast_to(_pass_means(train.rewards), samples.counts.shape),
        "pass_mean_gain": lambda samples: samples.as_rewards(_pass_means(gains)),
        "trees": predict_by_trees,
    }


def plot_predictions(path: Path, true_rewards: Matrix, predictions: Mapping[str, Matrix]) -> None:
    """Draws predicted against true rewards, in a panel for the cost model and for each main baseline."""
    names = [name for name in _PLOTTED if name in predictions]
    diagonal = [np.nanmin(true_rewards), np.nanmax(true_rewards)]
    with drawing(path, 0.5 + 3.8 * len(names), 4.2) as figure:
        [panels] = figure.subplots(1, len(names), squeeze=False, sharex=True, sharey=True)
        for axes, name in zip(panels, names, strict=True):
            axes.scatter(true_rewards, predictions[name], s=3, alpha=0.25, linewidths=0)
            axes.plot(diagonal, diagonal, color="grey", linewidth=0.8)
            axes.set_xscale("symlog", linthresh=0.1)
            axes.set_yscale("symlog", linthresh=0.1)
            label_plainly(axes.xaxis)
            label_plainly(axes.yaxis)
            axes.tick_params(labelsize="x-small")
            mse = np.nanmean(np.square(predictions[name] - true_rewards))
            axes.set(title=f"{_PLOTTED[name]}: MSE {mse:.3g}", xlabel="true reward", ylabel="predicted reward")
            axes.label_outer()
