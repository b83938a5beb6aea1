# Mines the portfolio and the table of passes that `passlab optimize` starts from.
agent: miner
train: [sources-train, builtin-train]
validation: "sources-validation:100"
budget:
  iterations: 30
evaluate_every: 15
