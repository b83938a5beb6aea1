# The policy behind `--agent lm-ma-es`.
agent:
  name: lm-ma-es
  batch: 8
train: [builtin-train, "sources-train:100"]
validation: builtin-test
budget:
  iterations: 12
evaluate_every: 12
