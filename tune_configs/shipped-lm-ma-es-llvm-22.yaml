# The policy behind `--agent lm-ma-es --toolchain llvm-22`.
agent:
  name: lm-ma-es
  population: 16
  batch: 3
toolchain: llvm-22
train: builtin-train
validation: builtin-test
budget:
  iterations: 8
evaluate_every: 8
