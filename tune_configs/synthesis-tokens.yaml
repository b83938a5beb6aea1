# Stage 1 with the default reward, which keeps the programs varied instead of letting them collapse to one.
agent:
  name: reinforce
  hidden: [64]
  lstm: 64
  batch: 512
  gamma: 1
  learning_rate: 4e-3
  decay: 0.988
  entropy: 0.03
schedule:
  - environment: ir-tokens
    iterations: 150
evaluate_every: 50
