# Every kind of agent at the same compile budget: 64 CPU seconds, which the searches spend as 2 on each program.
agent:
  grid_search:
    - lm-ma-es
    - ppo
    - reinforce
    - actor-critic
    - {name: search, budget: 2}
    - {name: random, budget: 2}
    - {name: greedy, budget: 2}
train: builtin-train
test: builtin-test
budget:
  cpu_seconds: 64
evaluate_every: 10
seeds: [0, 1, 2]
