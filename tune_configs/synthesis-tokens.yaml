# Stage 1 with the default reward, which keeps the programs varied instead of letting them collapse to one.
agent:
  name: reinforce
  hidden: [64]
  lstm: 64
  batch: 1400
  gamma: 1
  learning_rate: 4e-3
  decay: 0.99
  entropy: 0.05
schedule:
  - environment: {name: ir-tokens, return_latest: true}
    iterations: 130
evaluate_every: 65
