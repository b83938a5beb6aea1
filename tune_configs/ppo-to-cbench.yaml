# PPO, trained without the test suites, scored by one rollout on each cBench program. Seed 0 is `--agent ppo`.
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
