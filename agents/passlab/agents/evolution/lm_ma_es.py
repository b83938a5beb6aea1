"""LM-MA-ES (Loshchilov, Glasmachers and Beyer, 2017): evosax's class, mended to follow Algorithm 1.

As shipped, its memory ignores fitness (line 18), tied individuals lose most of their weight, and it adapts
the step size by CMA's rule instead of line 19.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from passlab.agents.evolution.library import algorithms


def _rank_weights(population: jax.Array, fitness: jax.Array, state: Any, params: Any) -> jax.Array:
    """Each individual's w_i. Tied individuals share the weights of the ranks that they span."""
    ordered = jnp.sort(fitness)
    first = jnp.searchsorted(ordered, fitness, "left")
    after = jnp.searchsorted(ordered, fitness, "right")
    cumulative = jnp.concatenate([jnp.zeros(1), jnp.cumsum(params.weights)])
    return (cumulative[after] - cumulative[first]) / (after - first)


class MendedLmMaEs(algorithms.LM_MA_ES):  # type: ignore[misc]
    """It minimises, as all of evosax's strategies do."""

    def __init__(self, population_size: int, solution: ArrayLike) -> None:
        super().__init__(population_size, solution, fitness_shaping_fn=_rank_weights)

    @property
    def _default_params(self) -> Any:
        params = super()._default_params
        weights = np.zeros(self.population_size)
        weights[: self.num_elites] = np.log(self.num_elites + 0.5) - np.log(np.arange(1, self.num_elites + 1))
        # Line 1's rates pass 1, and then give NaN, when the population is large for the dimension.
        return params.replace(
            weights=jnp.asarray(weights / weights.sum()),
            c_std=jnp.asarray(min(2 * self.population_size / self.num_dims, 1.0)),
            c_c=jnp.minimum(params.c_c, 1.0),
        )

    def _ask(self, key: jax.Array, state: Any, params: Any) -> tuple[jax.Array, Any]:
        """Lines 9 and 10 only scale a sample and add multiples of M's rows, so the loop tracks just those factors.

        The samples, which are far larger, are then read twice in all, and not twice for each row.
        """
        z = jax.random.normal(key, (self.population_size, self.num_dims))
        rates = jnp.where(jnp.arange(self.m) < state.generation_counter, params.c_d, 0)
        z_along_rows = z @ state.M.T
        rows_along_rows = state.M @ state.M.T

        def apply_row(row: int, factors: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            scale, multiples = factors
            along_row = scale * z_along_rows[:, row] + multiples @ rows_along_rows[row]
            kept = 1 - rates[row]
            return kept * scale, (kept * multiples).at[:, row].set(rates[row] * along_row)

        scale, multiples = jax.lax.fori_loop(0, self.m, apply_row, (jnp.ones(()), jnp.zeros_like(z_along_rows)))
        return state.mean + state.std * (scale * z + multiples @ state.M), state.replace(z=z)

    def _tell(self, key: jax.Array, population: jax.Array, weights: jax.Array, state: Any, params: Any) -> Any:
        # mu_w comes from the weights in use, so that this is N(0, I) without selection, ties or not.
        selected = weights @ state.z / jnp.linalg.norm(weights)
        c_std = params.c_std
        c_c = params.c_c[:, None]
        p_std = (1 - c_std) * state.p_std + jnp.sqrt(c_std * (2 - c_std)) * selected  # line 13
        return state.replace(
            mean=state.mean + weights @ (population - state.mean),  # line 12
            p_std=p_std,
            M=(1 - c_c) * state.M + jnp.sqrt(c_c * (2 - c_c)) * selected,  # line 18
            std=state.std * jnp.exp(c_std / 2 * (p_std @ p_std / self.num_dims - 1)),  # line 19
        )
