# PPO, trained without the test suites, scored by one rollout on each cBench program.
agent: ppo
train: [builtin-train, "sources-train:100"]
validation: builtin-test
test: cbench-v1
budget:
  iterations: 80
evaluate_every: 40
seeds: [0, 1, 2]
