# ListMLE: the likelihood of the whole target order. Made for full orders, such as a teacher's.
_target_: lightning_rerank.losses.ListMLELoss
weight: 1.0 # the loss sums over candidates, so lower this when mixing it in on long lists
