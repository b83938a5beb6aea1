# The paper's cost model: CodeBERT, and 1,000 samples of 20 passes on cBench, here split by program.
# It wants a GPU. On a CPU: pipeline.2.agent.encoder.checkpoint=null pipeline.2.agent.learning_rate=2e-3
train:
  [cbench-v1/adpcm, cbench-v1/bitcount, cbench-v1/crc32, cbench-v1/dijkstra, cbench-v1/qsort, cbench-v1/rijndael,
   cbench-v1/stringsearch, cbench-v1/stringsearch2]
test: [cbench-v1/blowfish, cbench-v1/patricia, cbench-v1/sha]
evaluate_every: 30
pipeline:
  - agent:
      name: o4-samples
      # The paper does not name its passes. These include the ones with the largest rewards.
      actions: >-
        sroa mem2reg instcombine simplifycfg gvn early-cse inline dse licm loop-rotate adce reassociate sccp
        jump-threading globalopt deadargelim indvars memcpyopt loop-simplify tailcallelim
      episodes: 200
      held_out_episodes: 20
      steps: 10
      modules: 5
      passes: 1
      focus: 1
      later: false
      instructions: [1, 1000000]
  - agent: o4-tokenizer
  - agent:
      name: o4-cost
      encoder: {checkpoint: microsoft/codebert-base}
      learning_rate: 5e-5
      epochs: 30
