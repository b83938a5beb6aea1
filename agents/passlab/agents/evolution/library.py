"""evosax, imported only once JAX is configured. Importing it starts JAX's devices, which cannot be undone."""

import socket
from importlib import import_module
from typing import Any

import jax

from passlab import paths

_config: Any = jax.config
if not _config.jax_platforms:
    # JAX would take three quarters of a GPU's memory, which other trials need, for sums that a CPU does at once.
    _config.update("jax_platforms", "cpu")
if not _config.jax_compilation_cache_dir:
    # By machine, since the code is for its processor and a cluster may share one home folder.
    _config.update("jax_compilation_cache_dir", str(paths.cache() / "jax" / socket.gethostname()))
    _config.update("jax_persistent_cache_min_compile_time_secs", 0)

algorithms: Any = import_module("evosax.algorithms")
