# RankNet or RankSVM: every pair of different labels counts alike, wherever it ranks.
_target_: lightning_rerank.losses.PairwiseLoss
weight: 1.0
kind: logistic # or hinge, which stops pushing a pair once it leads by the margin
margin: null # 0 for logistic, 1 for hinge
