# The embedding against its baselines and the paper's ablations, and the effect of its sizes.
# Give it the spectra step's run of `passlab run embeddings`, and the same test programs: inherit=RUN test=[...]
# The step's data is inherited, so `train` and `validation` only have to be there.
train: builtin-train:1
validation: builtin-test:1
inherit: RUN
evaluate_every: 8
seeds: [0, 1, 2]
agent:
  grid_search:
    - {name: pq-bert, probes: 32, inputs: [autophase], head: majority}
    - {name: pq-bert, probes: 32, inputs: {grid_search: [[autophase], [instcount], [pq-bert], [pq-bert, totals]]}}
    - {name: pq-bert, probes: 32, inputs: [pq-bert], head: neighbours}
    - {name: pq-bert, probes: 32, inputs: [pq-bert], subvectors: 1}  # k-means
    - {name: pq-bert, probes: 32, inputs: [pq-bert], relative: false}
    - {name: pq-bert, probes: 32, inputs: [pq-bert], encoder: {layers: 0}}
    - {name: pq-bert, inputs: [totals], probes: {grid_search: [4, 8, 16, 24, 32, 48]}}
