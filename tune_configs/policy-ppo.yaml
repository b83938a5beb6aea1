# A policy for `passlab-cc --policy=FILE`, trained with PPO.
agent: {name: ppo, max_steps: 100, learning_rate: 0.003, decay: 0.98}
toolchain: decisions
sandbox: labels
train: files-train
validation: files-validation
pool: {deadline: 300}
budget: {cpu_seconds: 150}
evaluate_every: 1000
