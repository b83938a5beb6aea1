# The three stages of Xue's "RL-Based LLVM IR Program Synthesis", with the paper's rewards.
agent:
  name: reinforce
  hidden: [64]
  lstm: 64
  batch: 1024
  gamma: 1
  learning_rate: 4e-3
  entropy: 0
schedule:
  - environment: {name: ir-tokens, reward: valid}
    iterations: 25
  - environment: {name: sorting, inputs: 3, reward: correct, epsilon: 0.4}
    iterations: 200
    agent:
      name: actor-critic
      hidden: [64]
      envs: 8
      batch: 64
      gamma: 1
      learning_rate: 3e-3
      entropy: 0.01
      floor: 0.15
  - environment: {name: sorting, inputs: 3, reward: fast, curriculum: false, pattern_bias: 0.1}
    iterations: 100
evaluate_every: 10
