# @package _global_
# make quickstart
# DebiasFirst on the embedded code-search data, in a few minutes on two cores.
name: quickstart
depth: 5 # one window for each query
data:
  list_size: 5 # a short run learns more from many short lists than from a few long ones
  val_limit: 160
  max_passage_tokens: 36 # a function's name and first lines say the most
scorer:
  prompt: # the default's wording would be a fifth of all tokens
    chat: false
    header: "Query: {query}\n"
    footer: "Query: {query}\nBest: "
optim:
  lr: 7.0e-4
trainer:
  max_steps: 200
