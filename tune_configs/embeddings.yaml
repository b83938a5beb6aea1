# The behavioural embedding behind `passlab predict`. Add test=[...] to score it on programs of your own.
train: [sources-train, builtin-train]
validation: sources-validation
evaluate_every: 8
pool: {deadline: 10}
pipeline:
  - agent: probes
  - agent: spectra
  - agent: {name: pq-bert, probes: 24, inputs: [totals], also: [pq-bert]}
