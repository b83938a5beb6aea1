# Stage 1 with the default reward, which keeps the programs varied instead of letting them collapse to one.
agent:
  name: reinforce
  hidden: [64]
  lstm: 64
  batch: 512
  gamma: 1
  learning_rate: 4e-3
  entropy: 0.05
schedule:
  - environment: ir-tokens
    iterations: 120
evaluate_every: 20
