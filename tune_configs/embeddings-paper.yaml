# The experiment of "Behavioral Embeddings of Programs": PQ-BERT against three static embeddings, at the paper's sizes.
# These are 100 probes of 50 passes, 8 sub-vectors of 256 centroids, and a width of 256. A spectrum then takes seconds
# for each program, so this is for a cluster. The test set is at most 65 programs from each of seven suites.
train: [sources-train, builtin-train]
validation: sources-validation
test: ["blas-v0:65", cbench-v1, chstone-v0, mibench-v1, "npb-v0:65", "opencv-v0:65", "tensorflow-v0:65"]
evaluate_every: 10
pool: {deadline: 10}
pipeline:
  - agent: {name: probes, probes: 100, lengths: [50], distinct: false, actions: []}
  - agent: {name: spectra, variants: 0, inst2vec: true}  # Every split has real programs only.
  - agent:
      name: pq-bert
      inputs: {grid_search: [[pq-bert], [autophase], [instcount], [inst2vec]]}
      encoder: {width: 256, layers: 4, heads: 4}
      epochs: 30
      learning_rate: 5e-4
    seeds: [0, 1, 2]
