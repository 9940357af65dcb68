# @package _global_
# DebiasFirst, with the propensities of the model in training.
defaults:
  - override /loss: first_ips
  - override /augmentation: position_aware

loss:
  propensity: online
