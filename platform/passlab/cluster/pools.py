"""Chooses between this machine's pool and the cluster's."""

from collections.abc import Iterator
from contextlib import contextmanager

from passlab.cluster.local import ray_session, users_cluster
from passlab.compilers.jobs import Pool
from passlab.compilers.setups import SetupConfig
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.sandbox import Limits

# About what connecting to a cluster and starting its sandboxes takes.
_CLUSTER_SECONDS = 5


@contextmanager
def widest_pool(
    local: LocalPool, setup: SetupConfig, cpu_seconds: float, limits: Limits | None = None
) -> Iterator[Pool]:
    """The cluster at RAY_ADDRESS if there is one, unless this machine would be done before it had started."""
    if not users_cluster() or cpu_seconds / local.size <= _CLUSTER_SECONDS:
        yield local
        return
    with ray_session():
        from passlab.cluster.hosts import SandboxConfig
        from passlab.cluster.ray_pool import ray_pool

        with ray_pool(config=SandboxConfig(limits or Limits(), [setup])) as pool:
            yield pool
