# A policy for `passlab-cc --policy=FILE`, evolved with LM-MA-ES.
agent: {name: lm-ma-es, batch: 16, max_steps: 60, sigma: 0.1}
toolchain: decisions
sandbox: labels
train: files-train
validation: files-validation
pool: {deadline: 300}
budget: {cpu_seconds: 150}
evaluate_every: 1000
