# The paper's sizes: 100 probes of 50 passes, 8 sub-vectors of 256 centroids, and a width of 256.
# A spectrum then takes seconds for each program, so this is for a cluster.
train: [sources-train, builtin-train]
validation: sources-validation
evaluate_every: 10
pool: {deadline: 10}
pipeline:
  - agent: {name: probes, probes: 100, lengths: [50], distinct: false, actions: []}
  - agent: {name: spectra, inst2vec: true}
  - agent:
      name: pq-bert
      inputs: {grid_search: [[pq-bert], [autophase], [instcount], [inst2vec]]}
      encoder: {width: 256, layers: 4, heads: 4}
      epochs: 30
      learning_rate: 5e-4
    seeds: [0, 1, 2]
