# Mines the portfolio and the table of passes that `passlab optimize --toolchain llvm-22` starts from.
agent:
  name: miner
  portfolio: 32
  panel: 140
  searches: 14
  candidates: 110
  children: 24
  finalists: 5
  instructions: [60, 800]
toolchain: llvm-22
train: ["sources-train:1200", builtin-train]
budget:
  iterations: 7
evaluate_every: 7
