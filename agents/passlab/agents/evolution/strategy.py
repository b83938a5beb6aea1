"""LM-MA-ES (Loshchilov, Glasmachers and Beyer, 2017): evosax's class, mended to follow Algorithm 1.

As shipped, its memory ignores fitness (line 18), tied individuals lose most of their weight, and it adapts
the step size by CMA's rule instead of line 19.
"""

import functools
import socket
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from evosax.algorithms import LM_MA_ES
from numpy.typing import NDArray

from passlab import paths


def _rank_weights(population: jax.Array, fitness: jax.Array, state: Any, params: Any) -> jax.Array:
    """Each individual's w_i. Tied individuals share the weights of the ranks that they span."""
    ordered = jnp.sort(fitness)
    first, after = jnp.searchsorted(ordered, fitness, "left"), jnp.searchsorted(ordered, fitness, "right")
    cumulative = jnp.concatenate([jnp.zeros(1), jnp.cumsum(params.weights)])
    return (cumulative[after] - cumulative[first]) / (after - first)


class MendedLmMaEs(LM_MA_ES):  # type: ignore[misc]
    """Minimises, as evosax does."""

    def __init__(self, population_size: int, dimensions: int) -> None:
        super().__init__(population_size, np.zeros(dimensions, np.float32), fitness_shaping_fn=_rank_weights)

    @property
    def _default_params(self) -> Any:
        params, n, population = super()._default_params, self.num_dims, self.population_size
        weights = np.zeros(population)
        weights[: self.num_elites] = np.log(self.num_elites + 0.5) - np.log(np.arange(1, self.num_elites + 1))
        # Line 1's rates pass 1, and then give NaN, when the population is large for the dimension.
        return params.replace(
            weights=jnp.asarray(weights / weights.sum()),
            c_std=jnp.asarray(min(2 * population / n, 1.0)),
            c_c=jnp.minimum(params.c_c, 1.0),
        )

    def _tell(self, key: jax.Array, population: jax.Array, weights: jax.Array, state: Any, params: Any) -> Any:
        # mu_w comes from the weights in use, so that this is N(0, I) without selection, ties or not.
        selected = weights @ state.z / jnp.linalg.norm(weights)
        c_std, c_c = params.c_std, params.c_c[:, None]
        p_std = (1 - c_std) * state.p_std + jnp.sqrt(c_std * (2 - c_std)) * selected  # line 13
        return state.replace(
            mean=state.mean + weights @ (population - state.mean),  # line 12
            p_std=p_std,
            M=(1 - c_c) * state.M + jnp.sqrt(c_c * (2 - c_c)) * selected,  # line 18
            std=state.std * jnp.exp(c_std / 2 * (p_std @ p_std / self.num_dims - 1)),  # line 19
        )


class Strategy:
    """A run of the strategy that maximises, with NumPy arrays going in and out."""

    _FIELDS = ("mean", "std", "p_std", "M", "generation_counter")

    def __init__(self, population: int, dimensions: int, sigma: float, seed: int) -> None:
        self._strategy, params = _shared(population, dimensions)
        self._params = params.replace(std_init=jnp.asarray(sigma, jnp.float32))
        self._key = jax.random.key(seed)
        # Some of the first state is weakly typed, for which `ask` and `tell` would be compiled a second time.
        first = self._strategy.init(self._key, np.zeros(dimensions, np.float32), self._params)
        self._state = jax.device_put(jax.device_get(first))

    @property
    def generation(self) -> int:
        return int(self._state.generation_counter)

    @property
    def mean(self) -> NDArray[np.float32]:
        return np.asarray(self._state.mean)

    @property
    def sigma(self) -> float:
        return float(self._state.std)

    def ask(self) -> NDArray[np.float32]:
        key = jax.random.fold_in(self._key, self.generation)
        self._population, self._asked = self._strategy.ask(key, self._state, self._params)
        return np.asarray(self._population)

    def tell(self, fitness: NDArray[np.float64]) -> None:
        self._state, _ = self._strategy.tell(self._key, self._population, -fitness, self._asked, self._params)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: np.asarray(getattr(self._state, name)) for name in self._FIELDS}

    def load(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._state = self._state.replace(**{name: jnp.asarray(arrays[name]) for name in self._FIELDS})


@functools.lru_cache(maxsize=4)
def _shared(population: int, dimensions: int) -> tuple[MendedLmMaEs, Any]:
    """JAX compiles for each instance, so one process's trials share theirs. Other processes find its code on disk."""
    config: Any = jax.config
    if not config.jax_compilation_cache_dir:
        # By machine, since the code is for its processor and a cluster may share one home folder.
        config.update("jax_compilation_cache_dir", str(paths.cache() / "jax" / socket.gethostname()))
        config.update("jax_persistent_cache_min_compile_time_secs", 0)
    strategy = MendedLmMaEs(population, dimensions)
    return strategy, strategy.default_params
