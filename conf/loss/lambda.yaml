# LambdaLoss: each pair counts by how much swapping it would change nDCG@k or weighted recall.
_target_: lightning_rerank.losses.LambdaLoss
weight: 1.0
k: 10 # lower attends to the very top; a pair with both candidates below k teaches nothing
# Set both for weighted recall instead, such as depths: [1, 5] and shares: [0.2, 0.8].
depths: null # how far each segment of users looks; only depths below data.list_size teach anything
shares: null # each segment's share of the outcome
relevant_from: 1.0 # the lowest label that recall counts as relevant
