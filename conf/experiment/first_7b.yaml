# @package _global_
# python train.py experiment=first_7b data.train=orderings.jsonl
# Not run. The settings of FIRST (Gangi Reddy et al., 2024), who trained on about 40,000 lists
# ordered by GPT-4. The prompt's wording is ours.
defaults:
  - override /model: zephyr_7b
  - override /loss: first
  - override /augmentation: none # the paper's lists already include shuffled copies

name: first_7b
data:
  train: ???
  list_size: 20
  lists_per_step: 128
model:
  # Weights, gradients and AdamW take 16 bytes a parameter, 116 GB in all: add trainer=fsdp.
  # For less, use model=zephyr_7b with LoRA, without this file.
  lora: null
  neftune_alpha: 5.0
scorer:
  letters: before
optim:
  lr: 5.0e-6
trainer:
  max_epochs: 3
