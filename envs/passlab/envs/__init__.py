"""Gymnasium environments. Importing this package registers them."""

import gymnasium

gymnasium.register(
    "passlab/PhaseOrdering-v0",
    entry_point="passlab.envs.phase_ordering:PhaseOrderingEnv",
    vector_entry_point="passlab.envs.phase_ordering:make_vector_env",
)
