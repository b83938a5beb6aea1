# The paper's setting, starting from the cost model of `passlab run o4` instead of CodeBERT.
# inherit=[SAMPLES,TOKENIZER,COST]: the runs of o4-paper's first step, and of o4's tokenizer and last cost model.
# The samples are inherited, so `train` and `test` only have to be there.
train: builtin-train:1
test: builtin-test:1
inherit: [SAMPLES, TOKENIZER, COST]
evaluate_every: 5
agent: {name: o4-cost, epochs: 5, learning_rate: 3e-4}
