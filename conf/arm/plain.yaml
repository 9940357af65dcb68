# @package _global_
# FIRST on the first stage's order.
defaults:
  - override /loss: first
  - override /augmentation: none
