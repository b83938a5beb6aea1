# The experiments of Arasanipalai's "O4": the four cost models of its Table I, and a policy trained through the best.
# The paper tests on the programs that it trains on. Here that is `validation`, and `test` holds out three more.
# CodeBERT needs a GPU. docs/o4.md shows how to train a small model from scratch instead.
train: &cbench
  [cbench-v1/adpcm, cbench-v1/bitcount, cbench-v1/crc32, cbench-v1/dijkstra, cbench-v1/qsort, cbench-v1/rijndael,
   cbench-v1/stringsearch, cbench-v1/stringsearch2]
validation: *cbench
test: [cbench-v1/blowfish, cbench-v1/patricia, cbench-v1/sha]
evaluate_every: 30
pipeline:
  - agent: &samples
      name: o4-samples
      # The paper does not name its passes. These include the ones with the largest rewards.
      actions: &passes20 >-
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
  - agent:
      <<: *samples
      actions: &passes32 >-
        sroa mem2reg instcombine simplifycfg gvn early-cse inline dse licm loop-rotate adce reassociate sccp
        jump-threading globalopt deadargelim indvars memcpyopt loop-simplify tailcallelim ipsccp gvn-hoist mergefunc
        correlated-propagation early-cse-memssa instsimplify loop-deletion loop-idiom loop-unroll loop-unswitch bdce dce
      episodes: 64
      held_out_episodes: 1
      modules: 1
    train: npb-v0
    validation: npb-v0
    test: []
  - agent: o4-tokenizer
  - agent: &cost
      name: o4-cost
      encoder: {checkpoint: microsoft/codebert-base}
      target: reward
      truncated: true
      window: 512
      learning_rate: 5e-5
      epochs: 30
      subset: {samples: 64, actions: *passes32}
    train: npb-v0
    validation: npb-v0
    test: []
  - agent:
      <<: *cost
      subset: {samples: 100, actions: sroa mem2reg instcombine simplifycfg gvn}
  - agent:
      <<: *cost
      subset: {samples: 500, actions: sroa mem2reg instcombine simplifycfg gvn early-cse inline dse licm loop-rotate}
  - agent:
      <<: *cost
      subset: {samples: 1000, actions: *passes20}
  - agent: {name: o4, token_weight: 1, temperature: 0, guarded: false, learning_rate: 5e-5}
  # The paper compares its policy with random search.
  - agent: {name: random, actions: *passes20, max_steps: 45}
