# Your own loss: loss=custom loss._target_=my_file.MyLoss, and +loss.NAME=VALUE for its arguments.
# Subclass lightning_rerank.losses.PairLoss or ListLoss, or write any (scores, targets) -> scalar.
_target_: ???
weight: 1.0
