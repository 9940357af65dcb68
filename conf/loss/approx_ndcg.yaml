# ApproxNDCG: one minus nDCG, with sigmoids in place of the ranks.
_target_: lightning_rerank.losses.ApproxNDCGLoss
weight: 1.0
temperature: 1.0 # lower is closer to the true nDCG, but leaves distant pairs no gradient
