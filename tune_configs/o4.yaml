# O4: samples, tokenizer, cost model and policy, then a second round on the policy's own episodes.
# Add test=[...] to score the cost model and the policy on programs of your own.
train: [sources-train, builtin-train]
validation: ["sources-validation:250", builtin-test]
evaluate_every: 4
pool: {deadline: 10}
pipeline:
  - agent: {name: o4-samples, episodes: 2000}
  - agent: o4-tokenizer
  - agent: {name: o4-cost, epochs: 4, baselines: false}
  - agent: {name: o4, epochs: 1}
    test: []
  - agent: {name: o4-samples, episodes: 600, modules: 4, instructions: [400, 3000]}
    validation: []
    test: []
  - agent: {name: o4-cost, epochs: 6}
  - agent: {name: o4, epochs: 2}
