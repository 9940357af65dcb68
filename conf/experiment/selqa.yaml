# @package _global_
# python train.py experiment=selqa data.train=selqa/train.jsonl data.val=selqa/val.jsonl
# Answer-sentence selection on two cores.
name: selqa
data:
  train: ???
  list_size: 10
  max_passage_tokens: 56 # holds nine sentences in ten whole
trainer:
  max_epochs: 1
