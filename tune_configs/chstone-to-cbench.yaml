# Five minutes of evolution on CHStone for each seed, scored by one rollout on each cBench program.
agent: lm-ma-es
train: chstone-v0
test: cbench-v1
budget:
  seconds: 300
evaluate_every: 50
seeds: [0, 1, 2]
tune:
  concurrent: 1
