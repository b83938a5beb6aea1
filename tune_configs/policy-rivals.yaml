# The two other ways to train a policy for `passlab-cc --policy=FILE`: LM-MA-ES and PPO, on the same labels.
agent:
  grid_search:
    - {name: lm-ma-es, batch: 12, max_steps: 50, hidden: [], sigma: 0.3}
    - {name: ppo, max_steps: 60, batch: 1024, learning_rate: 0.005, decay: 0.98, entropy: 0.001}
toolchain: decisions
sandbox: labels
train: files-train
validation: files-validation
pool: {deadline: 300}
budget: {cpu_seconds: 25}
evaluate_every: 1000
