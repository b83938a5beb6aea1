# Mines what `passlab optimize --toolchain llvm-22 --reward size` starts from. Each candidate costs a code generation.
agent:
  name: miner
  portfolio: 16
  panel: 30
  searches: 10
  candidates: 60
  children: 12
  finalists: 4
  instructions: [60, 300]
toolchain: llvm-22
reward: size
train: "sources-train:600"
budget:
  iterations: 8
evaluate_every: 8
