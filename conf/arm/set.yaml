# @package _global_
# The set scorer, which cannot see the order.
defaults:
  - override /scorer: set
  - override /loss: first
  - override /augmentation: none
