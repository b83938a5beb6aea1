"""A user's own Tune trials run beside the pool."""

from passlab.compilers.jobs import Job
from passlab.system.cores import core_count


def test_the_pool_leaves_every_cpu_to_the_scripts_trials(ray_running, tmp_path):
    import ray
    from ray import tune

    from passlab.cluster.ray_pool import ray_pool

    with ray_pool() as pool:
        assert pool.size == core_count()
        assert ray.available_resources()["CPU"] == core_count()
        trial = tune.with_resources(lambda _: {"answer": pool.run([Job(int)])[0].value}, {"cpu": core_count()})
        [result] = tune.Tuner(trial, run_config=tune.RunConfig(storage_path=str(tmp_path), verbose=0)).fit()
    assert result.metrics["answer"] == 0
