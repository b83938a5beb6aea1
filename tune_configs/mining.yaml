# Mines the portfolio and the table of passes that `passlab optimize` starts from.
agent: miner
train: [sources-train, builtin-train]
validation: "sources-validation:30"
budget:
  iterations: 18
evaluate_every: 18
