# PQ-BERT by the number of probes, sub-vectors and centroids. Run it as embeddings-study.yaml says.
train: builtin-train:1
validation: builtin-test:1
inherit: RUN
evaluate_every: 8
agent:
  name: pq-bert
  inputs: [pq-bert]
  probes: {grid_search: [16, 48]}
  subvectors: {grid_search: [4, 14]}
  centroids: {grid_search: [16, 256]}
