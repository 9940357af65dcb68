# Fits each score to its own label, scaled to 0-1. It trains the scores' level, not only their order.
_target_: lightning_rerank.losses.PointwiseLoss
weight: 1.0
kind: bce # or mse, which starts very large when the model's logits are far from 0-1
