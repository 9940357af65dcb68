# Ordinal regression: ranks, and learns thresholds that turn a score into one of up to 16 grades.
_target_: lightning_rerank.losses.OrdinalLoss
weight: 1.0
margin: 1.0 # wider separates the grades more, but the scores have further to move
center: 0.0 # where the thresholds start; near the untrained model's scores saves it the journey
