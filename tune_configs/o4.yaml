# O4: samples, tokenizer, cost model and policy, then a second round on the policy's own episodes.
# Add test=[...] to score the last cost model and policy on programs of your own.
train: [sources-train, builtin-train]
validation: ["sources-validation:200", builtin-test]
evaluate_every: 4
pool: {deadline: 10}
pipeline:
  - agent: {name: o4-samples, episodes: 1800}
  - agent: o4-tokenizer
  - agent: {name: o4-cost, epochs: 3, baselines: false}
    test: []
  - agent: {name: o4, epochs: 1, token_weight: 0}
    test: []
  - agent: {name: o4-samples, episodes: 500, modules: 4, instructions: [500, 3000]}
    validation: []
    test: []
  - agent: {name: o4-cost, epochs: 7}
  - agent: {name: o4, epochs: 2}
