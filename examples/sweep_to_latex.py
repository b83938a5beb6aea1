"""Sweeps three of evosax's strategies against RLlib's DQN, and prints a LaTeX table of their held-out scores.

The budget is small, so that it ends within a minute. For a paper, give it more programs, iterations and seeds.
"""

from passlab import api

strategies = [{"name": "es", "strategy": name, "population": 8} for name in ("LM_MA_ES", "Sep_CMA_ES", "SNES")]
dqn = {
    "name": "rllib",
    "algorithm": "DQN",
    "batch": 256,
    "options": {"num_steps_sampled_before_learning_starts": 128},
}
sweep = api.run(
    {
        "agent": {"grid_search": [*strategies, dqn]},
        "train": "builtin-train:2",
        "test": "builtin-test:3",
        "budget": {"iterations": 2},
        "seeds": [0, 1],
    }
)
print(sweep.latex())
