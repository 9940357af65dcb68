# DebiasFirst: FIRST, with less weight on the pairs that position bias already gets right.
_target_: lightning_rerank.losses.FirstLoss
weight: 10.0 # the paper's λ; dividing by the ranks makes the loss itself small
lm_weight: 1.0 # 0 trains the scores alone, and the model no longer learns to write an answer
# online follows the model as it trains; offline measures one model before training, as the paper
# does; a file name reuses the counts of an earlier run.
propensity: online
