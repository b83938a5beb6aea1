# The experiment of Heckel's "Neuroevolutionary Compiler Control for Code Optimization".
# As in the paper, it evolves on the suites that it reports, so none of its scores is held out.
# Its headline, 1.0458, is the best fitness in the cBench stage with top_k=10. The run ends with a row for each stage.
agent:
  name: lm-ma-es
  observation: instcount_norm
  actions: []  # all 124
  hidden: [64, 64, 64]
  population: 40
  top_k: {grid_search: [1, 5, 10]}
  patience: 3
  # The paper does not state the rest: these are evosax's step size and CompilerGym's reward.
  max_steps: 100
  sigma: 1.0
  batch: null
  fitness: reward
  cautious_steps: 0
  keep: last
  deploy: best
schedule:
  - {programs: chstone-v0, iterations: 15}
  - {programs: cbench-v1, iterations: 15}
  - {programs: "blas-v0:10", iterations: 15}
tune:
  concurrent: 1  # so that the wall times can be compared
