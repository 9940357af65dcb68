# @package _global_
# DebiasFirst as we read the paper, with the plain arm's propensities.
defaults:
  - override /loss: first_ips
  - override /augmentation: position_aware

loss:
  propensity: offline
  ips:
    reference: ${output_dir}/arm-plain__seed-${seed}/model
    queries: 100
    shuffles: 3
