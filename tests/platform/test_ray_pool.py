import os
import signal
from functools import partial

import gymnasium
import numpy as np
import pytest

import tasks
from commands import passlab, records
from passlab.agents.registry import AgentSpec
from passlab.compilers.jobs import Job, MeteredPool, Setup
from passlab.compilers.local_pool import core_count


@pytest.fixture(scope="module")
def cluster(ray_running):
    """Two hosts, as two nodes would give."""
    from passlab.cluster.ray_pool import RayPool, ray_pool

    with ray_pool(1) as first, ray_pool(2) as second:
        yield RayPool([*first.hosts, *second.hosts], [1, 2])


def test_fitness_is_the_same_as_on_one_machine(cluster, pool, small):
    spec = AgentSpec.parse({"name": "lm-ma-es", "population": 8})
    assert spec.build(MeteredPool(cluster), 0).train(small) == spec.build(MeteredPool(pool), 0).train(small)


def test_a_vector_env_steps_through_it(cluster, pool, small):
    envs = [
        gymnasium.make_vec("passlab.envs:passlab/PhaseOrdering-v0", 6, programs=small, pool=p) for p in (cluster, pool)
    ]
    np.testing.assert_equal(*(env.reset(seed=0) for env in envs))
    np.testing.assert_equal(*(env.step(np.array([111, 53, 39, 10, 103, 7])) for env in envs))


def test_it_hosts_compilergym_too(cluster, small, confined):
    ours, theirs = cluster.run(
        [Job(partial(tasks.trace, [111]), small[0], Setup(kind)) for kind in ("clang", "compilergym")]
    )
    assert ours.unwrap() == theirs.unwrap()


def test_a_killed_host_comes_back(cluster, small):
    job = Job(partial(tasks.trace, [111]), small[0], lane=0)
    before = cluster.run([job])[0].unwrap()
    os.kill(cluster.run([Job(os.getppid, lane=0)])[0].unwrap(), signal.SIGKILL)
    assert cluster.run([job])[0].unwrap() == before


def test_optimize_uses_the_cluster_that_ray_address_names(ray_running, tmp_path):
    import ray

    def actors():
        return len(ray._private.state.actors())

    before = actors()
    variables = {name: value for name, value in os.environ.items() if name.startswith("RAY_")}
    variables["RAY_ADDRESS"] = ray.get_runtime_context().gcs_address
    small = records(passlab("optimize", "builtin-test/lru_cache", "--budget", 0.2, "--json", **variables))
    assert (len(small), actors()) == (1, before)
    budget = 2.6 * core_count()
    large = records(passlab("optimize", "builtin-test:2", "--budget", budget, "--json", **variables))
    assert actors() == before + 1
    assert all(answer["instructions"] < 0.7 * answer["unoptimized"] for answer in large)
