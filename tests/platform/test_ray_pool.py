import os
import signal
import stat
import time
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import tasks
from commands import passlab, records, wait_until
from passlab.agents.registry import AgentSpec
from passlab.compilers.jobs import Job, Setup
from passlab.sandbox.metered_pool import MeteredPool
from passlab.system.cores import core_count


@pytest.fixture(scope="module")
def cluster(ray_running):
    """Two hosts, as two nodes would give."""
    from passlab.cluster import controller
    from passlab.cluster.ray_pool import ray_pool

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(controller, "MOST_SANDBOXES", 2)
        with ray_pool(3, reserve=True) as pool:
            wait_until(lambda: len(pool.directory.hosts().sizes) == 2)
            yield pool


def test_fitness_is_the_same_as_on_one_machine(cluster, pool, small):
    spec = AgentSpec.parse({"name": "lm-ma-es", "population": 8, "hidden": [400]})  # large enough to be shared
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


def test_steps_reach_a_lone_host_on_this_node_without_ray_and_outlive_it(ray_running, small, monkeypatch):
    from passlab.cluster import ray_pool

    job = Job(partial(tasks.trace, [111]), small[0], lane=0)
    with ray_pool.ray_pool(1) as lone:
        with monkeypatch.context() as patch:
            patch.delattr(ray_pool, "Dispatch")
            before, host = (outcome.unwrap() for outcome in lone.run([job, Job(os.getppid, lane=1)]))
            with pytest.raises(RuntimeError, match="ValueError"):
                lone.run([Job(partial(int, "no number"), lane=0)])
        assert stat.S_IMODE(Path(lone.directory.direct.path).parent.stat().st_mode) == 0o700
        os.kill(host, signal.SIGKILL)
        assert lone.run([job])[0].unwrap() == before


def test_a_frozen_host_does_not_hold_up_the_work(cluster):
    def both_hosts():
        """On a loaded machine one may be behind, and then the other answers for it."""
        pids = {outcome.value for outcome in cluster.run([Job(os.getppid, lane=lane) for lane in range(3)])}
        return pids if len(pids) == 2 else None

    hosts = wait_until(both_hosts)
    os.kill(frozen := hosts.pop(), signal.SIGSTOP)
    try:
        for _ in range(2):
            assert {outcome.value for outcome in cluster.run([Job(os.getppid)] * 20)} == hosts
        assert len(cluster.directory.hosts().sizes) == 1
    finally:
        os.kill(frozen, signal.SIGCONT)
    wait_until(lambda: len(cluster.directory.hosts().sizes) == 2)


def test_a_busy_pool_asks_the_autoscaler_for_more_and_shares_with_another(cluster):
    from ray.util import placement_group_table

    from passlab.cluster.ray_pool import ray_pool

    def reservations(pool, state):
        groups = placement_group_table().values()
        return sum(group["name"].startswith(pool.name) and group["state"] == state for group in groups)

    cluster.run([Job(partial(time.sleep, 0.05))] * 30)
    wait_until(
        lambda: (reservations(cluster, "CREATED"), reservations(cluster, "PENDING")) == (core_count(), core_count())
    )
    with ray_pool(1, reserve=True) as other:
        wait_until(
            lambda: (
                {reservations(pool, "CREATED") for pool in (cluster, other)}
                <= {core_count() // 2, -(-core_count() // 2)}
            )
        )
        assert [pool.run([Job(int)])[0].value for pool in (cluster, other)] == [0, 0]
    wait_until(lambda: reservations(cluster, "CREATED") == core_count())


@pytest.mark.parametrize(
    ("wants", "cores", "shares"),
    [((8, 8), 8, (4, 4)), ((1, 20, 20), 9, (1, 4, 4)), ((2, 3), 16, (2, 3)), ((5, 5, 5), 4, (1, 1, 2))],
)
def test_fair_shares(wants, cores, shares):
    from passlab.cluster.reservations import fair_shares

    assert fair_shares(dict(zip("abc", wants, strict=False)), cores) == dict(zip("abc", shares, strict=False))


@pytest.mark.slow
def test_optimize_uses_the_cluster_that_ray_address_names(ray_running, tmp_path):
    import ray

    def actors():
        """Of other drivers."""
        return sum(
            actor["JobID"] != ray.get_runtime_context().get_job_id() for actor in ray._private.state.actors().values()
        )

    before = actors()
    variables = {name: value for name, value in os.environ.items() if name.startswith("RAY_")}
    variables["RAY_ADDRESS"] = ray.get_runtime_context().gcs_address
    small = records(passlab("optimize", "builtin-test/lru_cache", "--budget", 0.2, "--json", **variables))
    assert (len(small), actors()) == (1, before)
    budget = 2.6 * core_count()
    large = records(passlab("optimize", "builtin-test:2", "--budget", budget, "--json", **variables))
    assert actors() > before
    assert all(answer["instructions"] < 0.7 * answer["unoptimized"] for answer in large)
