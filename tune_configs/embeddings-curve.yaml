# A learning curve for PQ-BERT, beside `totals`. Run it as embeddings-study.yaml says.
train: builtin-train:1
validation: builtin-test:1
inherit: RUN
evaluate_every: 8
seeds: [0, 1, 2]
agent:
  name: pq-bert
  probes: 24
  inputs: {grid_search: [[totals], [pq-bert], [pq-bert, totals]]}
  modules: {grid_search: [400, 1600, 6400]}
