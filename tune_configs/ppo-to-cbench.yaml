# PPO over single passes, trained without the test suites, and scored by one rollout on each cBench program.
agent: ppo
train: [builtin-train, "sources-train:50"]
validation: builtin-test
test: cbench-v1
budget:
  iterations: 40
evaluate_every: 40
seeds: [0, 1, 2]
tune:
  concurrent: 3
