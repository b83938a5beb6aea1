"""Runs any of evosax's distribution-based strategies, with NumPy arrays going in and out."""

import functools
import inspect
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax  # type: ignore[import-untyped]
from numpy.typing import NDArray

from passlab.agents.evolution.library import algorithms
from passlab.agents.evolution.lm_ma_es import MendedLmMaEs
from passlab.agents.evolution.names import DEFAULT_STRATEGY, UNMENDED
from passlab.errors import InputError, unknown

_MOST_NUMBERS = 250_000_000
_LEARNING_RATE = "learning_rate"
_POPULATIONS = "num_populations"
_DEFAULT_POPULATIONS = 2


def _class_of(name: str) -> Any:
    if name == DEFAULT_STRATEGY:
        return MendedLmMaEs
    return algorithms.distribution_based_algorithms[name.removesuffix(UNMENDED)]


def _arguments(name: str, population: int, dimensions: int, sigma: float, options: Mapping[str, Any]) -> dict[str, Any]:
    """What a strategy's constructor takes. Strategies differ in how they are told the step size."""
    accepted = inspect.signature(_class_of(name)).parameters
    arguments = {
        "population_size": population,
        "solution": np.zeros(dimensions, np.float32),
        "std_schedule": optax.constant_schedule(sigma),
        "sampling_fn": lambda key: sigma * jax.random.normal(key, (dimensions,)),
    }
    if _POPULATIONS in accepted:
        arguments[_POPULATIONS] = options.get(_POPULATIONS, _DEFAULT_POPULATIONS)
        if arguments[_POPULATIONS] < 1 or population % arguments[_POPULATIONS]:
            raise InputError(f"{name} splits its population into {arguments[_POPULATIONS]}: make it a multiple of that")
        arguments["population_size"] = population // arguments[_POPULATIONS]
    if _LEARNING_RATE in options:
        arguments["optimizer"] = optax.adam(options[_LEARNING_RATE])
    return {key: value for key, value in (arguments | dict(options)).items() if key in accepted}


def _option_names(strategy: Any) -> list[str]:
    """The plain numbers and switches of a strategy's constructor, and of its `Params`."""
    accepted = inspect.signature(type(strategy)).parameters
    names = [name for name, each in accepted.items() if isinstance(each.default, int | float) or name == _POPULATIONS]
    if "optimizer" in accepted:
        names.append(_LEARNING_RATE)
    values = vars(strategy.default_params).items()
    return names + [name for name, value in values if isinstance(value, int | float | jax.Array) and not np.ndim(value)]


@functools.lru_cache(maxsize=4)
def _shared(name: str, population: int, dimensions: int, sigma: float, options: tuple[Any, ...]) -> tuple[Any, Any]:
    """A strategy and its parameters. JAX compiles for each instance, so one process's trials share theirs."""
    chosen = dict(options)
    try:
        strategy = _class_of(name)(**_arguments(name, population, dimensions, sigma, chosen))
        params = strategy.default_params
    except AssertionError as error:
        raise InputError(f"{name} refuses its options, with a population of {population}: {error}") from None
    for option in chosen.keys() - _option_names(strategy):
        raise InputError(f"agent.options: {unknown(f'option of {name}', option, _option_names(strategy))}")
    chosen = {"std_init": jnp.asarray(sigma, jnp.float32)} | chosen
    return strategy, params.replace(**{key: value for key, value in chosen.items() if key in vars(params)})


def _named_leaves(state: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


class Strategy:
    """One run of a strategy. It maximises, and starts from a mean of zeros."""

    def __init__(
        self,
        population: int,
        dimensions: int,
        sigma: float,
        seed: int,
        name: str = DEFAULT_STRATEGY,
        options: Mapping[str, float] = MappingProxyType({}),
    ) -> None:
        """Raises InputError for options that the strategy refuses. Its state is only made when it is first used."""
        self._strategy, self._params = _shared(name, population, dimensions, sigma, tuple(options.items()))
        self._key = jax.random.key(seed)
        populations = getattr(self._strategy, _POPULATIONS, None)
        self._first_mean = np.zeros((populations, dimensions) if populations else dimensions, np.float32)
        shapes = jax.eval_shape(self._strategy.init, self._key, self._first_mean, self._params)
        numbers = sum(leaf.size for leaf in jax.tree.leaves(shapes))
        if numbers > _MOST_NUMBERS:
            raise InputError(
                f"{name} would keep {numbers:,} numbers for {dimensions:,} weights, and the limit is "
                f"{_MOST_NUMBERS:,}: use fewer hidden units or actions, or a strategy such as Sep_CMA_ES"
            )

    @functools.cached_property
    def _state(self) -> Any:
        # Some of the first state is weakly typed, for which `ask` and `tell` would be compiled a second time.
        return jax.device_put(jax.device_get(self._strategy.init(self._key, self._first_mean, self._params)))

    @property
    def generation(self) -> int:
        return int(np.asarray(self._state.generation_counter).max())

    @property
    def mean(self) -> NDArray[np.float32]:
        """With several populations, the mean of the one that has held the best individual."""
        means = np.asarray(self._state.mean)
        return means if means.ndim == 1 else np.asarray(means[np.argmin(self._state.best_fitness)])

    @property
    def sigma(self) -> float:
        """The step size, averaged over the dimensions. It is 0 for a strategy that keeps none."""
        return float(np.mean(np.asarray(getattr(self._state, "std", 0))))

    def ask(self) -> NDArray[np.float32]:
        self._generation_key = jax.random.fold_in(self._key, self.generation)
        self._population, self._asked = self._strategy.ask(self._generation_key, self._state, self._params)
        return np.asarray(self._population)

    def tell(self, fitness: NDArray[np.float64]) -> None:
        key = jax.random.fold_in(self._generation_key, 1)
        self._state, _ = self._strategy.tell(key, self._population, -fitness, self._asked, self._params)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The state, without the last generation's samples `z`, which are large and drawn afresh by each `ask`."""
        leaves = _named_leaves(self._state).items()
        is_mended = isinstance(self._strategy, MendedLmMaEs)
        return {name: np.asarray(leaf) for name, leaf in leaves if not (is_mended and name == "z")}

    def load(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        leaves = [jnp.asarray(arrays.get(name, leaf)) for name, leaf in _named_leaves(self._state).items()]
        self._state = jax.tree.unflatten(jax.tree.structure(self._state), leaves)
