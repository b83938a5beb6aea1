"""Gymnasium environments. Importing this package registers them."""

import gymnasium

gymnasium.register(
    "passlab/PhaseOrdering-v0",
    entry_point="passlab.envs.phase_ordering:PhaseOrderingEnv",
    vector_entry_point="passlab.envs.phase_ordering:make_vector_env",
)
gymnasium.register(
    "passlab/IrTokens-v0",
    entry_point="passlab.envs.synthesis.tokens:TokenEnv",
    vector_entry_point="passlab.envs.synthesis.tokens:make_vector_env",
)
gymnasium.register(
    "passlab/Sorting-v0",
    entry_point="passlab.envs.synthesis.sorting:SortingEnv",
    vector_entry_point="passlab.envs.synthesis.sorting:make_vector_env",
)
gymnasium.register(
    "passlab/Function-v0",
    entry_point="passlab.envs.synthesis.functions:FunctionEnv",
    vector_entry_point="passlab.envs.synthesis.functions:make_vector_env",
)
