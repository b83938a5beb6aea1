# The policy behind `passlab-cc --policy`, trained as O4 is: a cost model, and then a policy through it.
# Give train=... to train on your own code. The first run labels the files, which takes some seconds for each.
toolchain: decisions
sandbox: labels
train: files-train
validation: files-validation
evaluate_every: 30
pool: {deadline: 300}
pipeline:
  - agent: o4-decision-cost
  - agent: o4-decisions
