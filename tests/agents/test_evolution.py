import json
import os
import signal
import subprocess
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from evosax.algorithms import LM_MA_ES, distribution_based_algorithms

from passlab.agents.evolution import policy
from passlab.agents.evolution.lm_ma_es import MendedLmMaEs
from passlab.agents.evolution.names import STRATEGIES
from passlab.agents.evolution.strategy import Strategy
from passlab.agents.registry import AgentSpec
from passlab.errors import InputError
from passlab.experiments.configs.files import read_config
from passlab.measure.replay import confirm
from passlab.measure.scores import score
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool


def build(pool, seed=0, **options):
    return AgentSpec.parse({"name": "lm-ma-es"} | options).build(MeteredPool(pool), seed)


def minimise_ellipsoid(strategy, generations=20_000):
    params, scales = strategy.default_params, 10 ** (6 * jnp.arange(128) / 127)

    def generation(state, key):
        population, state = strategy.ask(key, state, params)
        return strategy.tell(key, population, population**2 @ scales, state, params)[0], None

    start = strategy.init(jax.random.key(0), jnp.ones(128), params)
    start = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), start)
    return float(jax.lax.scan(generation, start, jax.random.split(jax.random.key(1), generations))[0].best_fitness)


def test_it_converges_where_the_stock_class_does_not():
    stock, mended = (
        minimise_ellipsoid(LM_MA_ES(18, jnp.zeros(128))),
        minimise_ellipsoid(MendedLmMaEs(18, jnp.zeros(128))),
    )
    assert mended < 50
    assert stock > 20 * mended


def told(fitness):
    search = Strategy(len(fitness), 200, 1.0, seed=0)
    population = search.ask()
    search.tell(np.array(fitness, float))
    return population, search.arrays()


def test_the_memory_follows_fitness():
    assert not np.allclose(told(range(8))[1]["M"], told(range(8, 0, -1))[1]["M"])


def test_ties_share_their_weight():
    population, state = told([1] * 8)
    np.testing.assert_allclose(state["mean"], population.mean(axis=0), atol=1e-5)
    population, state = told([0, 1] * 4)
    np.testing.assert_allclose(state["mean"], population[1::2].mean(axis=0), atol=1e-5)


def test_a_population_larger_than_the_dimension_still_converges():
    search = Strategy(100, 10, 1.0, seed=0)
    for _ in range(60):
        search.tell(-np.square(search.ask() - 3, dtype=float).sum(axis=1))
    np.testing.assert_allclose(search.mean, 3, atol=0.05)


def test_the_papers_network_and_schedule():
    trials = read_config("neuroevolution-paper").examples
    assert [trial.agent.config.top_k for trial in trials] == [1, 5, 10]
    config = trials[0].agent.config
    assert config.shapes == [(70, 64), (65, 64), (65, 64), (65, 124)]
    assert (config.parameter_count, config.population, config.patience) == (20_860, 40, 3)
    assert [stage.iterations for stage in trials[0].schedule] == [15, 15, 15]


def test_the_top_k_come_in_score_order():
    biases_only = np.array([[0, 0, 0, 0], [0.1, 0.9, -1, 0.5]], np.float32)
    assert policy.choose([biases_only], np.ones(1, np.float32), 3) == [1, 3, 0]


def test_it_learns(pool, small):
    agent = build(pool, population=12, top_k=3, max_steps=2)
    first = agent.train(small[:2])["fitness/mean"]
    for _ in range(11):
        last = agent.train(small[:2])["fitness/mean"]
    assert last > first + 0.2
    assert score(confirm(pool, small[2:], agent.solve(small[2:]), run=False))["R"] > 0.85


def evolve(pool, programs, seed=0):
    agent = build(pool, seed, population=12)
    return [agent.train(programs) for _ in range(2)], agent.weights()["layer0"].tobytes()


def test_one_sandbox_four_or_a_killed_one_give_the_same_result(small):
    with LocalPool(1) as one:
        expected = evolve(one, small)
        assert evolve(one, small, seed=1) != expected
    with LocalPool(4) as four:
        assert evolve(four, small) == expected
    with LocalPool(2) as two:
        victim, stop = two.sandboxes[0], threading.Event()
        pid = victim.pid

        def kill_in_a_pass():
            while victim._process.ledger.passes < 50 and not stop.wait(0.002):
                pass
            os.kill(pid, signal.SIGKILL)

        killer = threading.Thread(target=kill_in_a_pass)
        killer.start()
        try:
            assert evolve(two, small) == expected
            assert victim.pid != pid
        finally:
            stop.set()
            killer.join()


def test_a_population_of_a_thousand_of_the_papers_network(pool, small):
    agent = build(pool, population=1000, hidden=[64, 64, 64], actions=[], top_k=2, max_steps=2)
    metrics = agent.train(small[:1])
    assert 0 < metrics["fitness/mean"] < metrics["fitness/best"]
    assert np.isfinite(metrics["sigma"])


def test_training_goes_on_alike_from_its_state(pool, small):
    unbroken, resumed = (build(pool, population=12, batch=1) for _ in range(2))
    unbroken.train(small)
    resumed.load_weights(unbroken.weights())
    resumed.load_training_state(unbroken.training_state())
    assert resumed.train(small) == unbroken.train(small)
    np.testing.assert_array_equal(resumed.weights()["layer0"], unbroken.weights()["layer0"])


def test_the_analysis_names_each_suites_top_passes(pool, small, tmp_path):
    agent = build(pool, population=12, actions=["sroa", "gvn", "dce", "dse", "adce"], top_k=2)
    agent.train(small)
    agent.write_artifacts(tmp_path, [small])
    top = json.loads((tmp_path / "top_passes.json").read_text())
    assert top.keys() == {program.suite for program in small}
    assert all(set(passes) == {"-sroa", "-gvn", "-dce", "-dse", "-adce"} for passes in top.values())
    assert len(list(tmp_path.glob("*.png"))) == 3


@pytest.mark.parametrize("options", [{"name": "greedy"}, {"name": "random", "episodes": 5}])
def test_the_baselines_come_near_oz(pool, small, options):
    agent = AgentSpec.parse(options).build(MeteredPool(pool), 0)
    proposals = agent.solve(small[:2])
    assert score(confirm(pool, small[:2], proposals, run=False))["R"] > 0.9
    assert [p.trace[-1][1] for p in agent.solve(small[:2])] == [p.trace[-1][1] for p in proposals]


def test_the_listed_strategies_are_evosaxs():
    assert sorted(STRATEGIES) == sorted(distribution_based_algorithms)


# One of each way to be built. PASSLAB_ALL_STRATEGIES=1 tries them all, which takes a minute of compiling.
SOME_STRATEGIES = ["Sep_CMA_ES", "Open_ES", "RandomSearch", "SV_CMA_ES"]


@pytest.mark.parametrize("name", STRATEGIES if os.environ.get("PASSLAB_ALL_STRATEGIES") else SOME_STRATEGIES)
def test_a_strategy_climbs_and_goes_on_alike_from_its_arrays(name):
    def fitness(points):
        return -np.square(points - 0.5, dtype=float).sum(axis=-1)

    search, resumed = (Strategy(16, 6, 0.3, seed=0, name=name) for _ in range(2))
    for _ in range(40):
        search.tell(fitness(search.ask()))
    assert fitness(search.mean) > fitness(np.zeros(6))
    resumed.load(search.arrays())
    for each in (search, resumed):
        each.tell(fitness(each.ask()))
    np.testing.assert_equal(resumed.arrays(), search.arrays())


def test_sigma_and_options_reach_the_strategy():
    search = Strategy(16, 6, 0.3, seed=0, name="Open_ES", options={"learning_rate": 0.25})
    assert search.ask().std() == pytest.approx(0.3, rel=0.3)
    search.tell(search.ask().sum(axis=1))
    np.testing.assert_allclose(abs(search.mean), 0.25, rtol=1e-3)


def test_es_is_the_mended_lm_ma_es_by_default_and_learns_with_another_strategy(pool, small):
    options = {"population": 12, "top_k": 3, "max_steps": 2}
    assert build(pool, name="es", **options).train(small[:1]) == build(pool, **options).train(small[:1])
    agent = build(pool, name="es", strategy="sep-cma-es", **options)
    first, *_, last = (agent.train(small[:1])["fitness/mean"] for _ in range(12))
    assert last > first + 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "Sep_CMA"}, "unknown strategy 'Sep_CMA': did you mean 'Sep_CMA_ES'"),
        ({"strategy": "PGPE", "population": 7}, "must be even"),
        ({"strategy": "SV_CMA_ES", "population": 7}, "multiple"),
        ({"strategy": "Open_ES", "options": {"learning_rat": 1}}, "did you mean 'learning_rate'"),
        ({"strategy": "xNES", "hidden": [256]}, "the limit is"),
    ],
)
def test_a_strategy_that_cannot_run_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        AgentSpec.parse({"name": "es"} | options).config.check_resources()


WATCH_DEVICES = """
import jax
from jax._src import xla_bridge

start = xla_bridge._init_backend
xla_bridge._init_backend = lambda platform: print(jax.config.jax_platforms) or start(platform)
import passlab.agents.evolution.strategy
"""


def test_jax_is_limited_to_the_cpu_before_it_starts_any_device():
    variables = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"}
    assert subprocess.check_output([sys.executable, "-c", WATCH_DEVICES], env=variables, text=True) == "cpu\n"
