# The policies behind `--agent lm-ma-es`, `ppo` and `o4`, and their control, `macros`. Seed 0 of each is shipped.
# They share one set of mined macros and of the teacher's lessons. docs/macros.md explains the steps.
train: [sources-train, builtin-train, "csmith-v0:20"]
validation: [sources-validation, builtin-test]
evaluate_every: 50
pool: {deadline: 10}
pipeline:
  - agent: macros
    validation: []
  - agent: {name: teacher, episodes: 400}
  - agent: imitation
    validation: []
  - agent: {name: teacher, episodes: 300, held_out_episodes: 0, modules: 4, instructions: [200, 1000]}
  - agent: imitation
    seeds: &seeds [0, 1, 2]
    validation: &sample ["sources-validation:100", builtin-test]
  - agent: {name: lm-ma-es, macros: true, population: 8, sigma: 0.01, batch: 12, fitness: saving}
    train: &practice ["sources-train:300", builtin-train]
    budget: {iterations: 6}
    seeds: *seeds
    validation: *sample
  - agent: {name: ppo, macros: true, learning_rate: 1e-5, gamma: 1, gae_lambda: 0.9, entropy: 0, value_weight: 1}
    train: *practice
    budget: {iterations: 4}
    seeds: *seeds
    validation: *sample
  - agent: {name: o4-tokenizer, size: 600}
  - agent:
      name: o4-cost
      macros: true
      encoder: {width: 32, layers: 1}
      window: 64
      windows: 2
      batch: 64
      epochs: 3
      baselines: false
  - agent: {name: o4, foresight: 1, temperature: 0.1, windows: 2, batch: 64, epochs: 2}
    seeds: *seeds
    validation: *sample
