# @package _global_
# FIRST on shuffled lists, as RankVicuna and RankZephyr train.
defaults:
  - override /loss: first
  - override /augmentation: shuffle
