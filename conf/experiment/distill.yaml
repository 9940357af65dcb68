# @package _global_
# python train.py experiment=distill
# Copies a cross-encoder's scores into SmolLM2, on two cores. docs/distill.md makes its lists.
defaults:
  - override /scorer: set
  - override /loss: distill
  - override /augmentation: none # the set scorer has no positions

name: distill
validate_every: 500
data:
  train:
    - outputs/distill-lists/mined/train.jsonl
    - outputs/distill-lists/dl23/train.jsonl
    - outputs/distill-lists/selqa/train.jsonl
  weights: [2, 2, 1]
  list_size: 6
  max_passage_tokens: 128 # docs/distill.md's figures are for this limit
scorer:
  prompt: # after the passage, each word of the query can look for itself there
    header: "Query: {query}\nPassage:"
    footer: "\nQuery: {query}\nAnswered?"
loss:
  kind: margin_mse
  temperature: 3.0 # the teacher's logits run from -11 to 11
trainer:
  max_steps: 1500
