# Optuna searches the policy's settings, and ASHA stops the trials that fall behind on the validation programs.
agent:
  name: lm-ma-es
  max_steps: {randint: [2, 9]}
  top_k: {randint: [4, 31]}
  population: {choice: [16, 24, 40]}
train: builtin-train
validation: builtin-test
budget:
  iterations: 27
evaluate_every: 3
tune:
  samples: 16
  search: optuna
  scheduler: asha
  grace: 3
