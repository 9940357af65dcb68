# @package _global_
# make quickstart
# DebiasFirst on the embedded code-search data, in a few minutes on two cores.
name: quickstart
data:
  list_size: 10
  val_limit: 120
  lists_per_step: 2 # a short run gains more from many steps than from large ones
  max_passage_tokens: 32 # a function's name and first lines say the most
trainer:
  max_steps: 200
