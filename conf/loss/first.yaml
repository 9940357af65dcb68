# FIRST: a pair loss that favours the top ranks, plus the language-model loss on the answer.
_target_: lightning_rerank.losses.FirstLoss
weight: 10.0 # the paper's λ; dividing by the ranks makes the loss itself small
lm_weight: 1.0 # 0 trains the scores alone, and the model no longer learns to write an answer
