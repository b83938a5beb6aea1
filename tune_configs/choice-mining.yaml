# Mines the choices that `passlab shrink` starts from.
agent: choice-miner
toolchain: current
train: ["sources-train:1200", builtin-train]
budget:
  iterations: 3
evaluate_every: 3
