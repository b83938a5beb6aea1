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
    local: LocalPool, setup: SetupConfig | None, cpu_seconds: float, limits: Limits | None = None
) -> Iterator[Pool]:
    """A pool on the cluster at RAY_ADDRESS, or `local` if there is none or if `cpu_seconds` of work is too little."""
    if not users_cluster() or cpu_seconds / local.size <= _CLUSTER_SECONDS:
        yield local
        return
    setups = [setup] if setup else []
    limits = limits or Limits(toolchains=tuple(each.toolchain for each in setups))
    with ray_session():
        from passlab.cluster.hosts import SandboxConfig
        from passlab.cluster.ray_pool import ray_pool

        with ray_pool(config=SandboxConfig(limits, setups), reserve=True) as pool:
            yield pool
