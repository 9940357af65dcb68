# @package _global_
# Position-aware augmentation alone.
defaults:
  - override /loss: first
  - override /augmentation: position_aware
