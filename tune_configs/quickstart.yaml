# Evolves a policy on the built-in programs and compares it with two searches. It downloads no dataset.
agent:
  grid_search:
    - lm-ma-es
    - greedy
    - random
train: builtin-train
test: builtin-test
budget:
  iterations: 30
evaluate_every: 10
