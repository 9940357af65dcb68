# @package _global_
# IPS alone, with the plain arm's propensities.
defaults:
  - override /loss: first_ips
  - override /augmentation: none

loss:
  propensity: offline
  ips:
    reference: ${output_dir}/arm-plain__seed-${seed}/model
    queries: 100
    shuffles: 3
