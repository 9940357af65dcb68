# ListNet: cross-entropy between the labels' and the scores' chances of filling the first places.
_target_: lightning_rerank.losses.ListNetLoss
weight: 1.0
top_k: 1 # more teaches the later places too, at n^top_k terms a list (at most 1,000,000)
temperature: 0.2 # divides the labels; sharp enough for 0/1, but raise it for widely spread labels
