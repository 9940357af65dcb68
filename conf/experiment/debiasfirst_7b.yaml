# @package _global_
# python train.py experiment=debiasfirst_7b data.train=orderings.jsonl
# Not run. DebiasFirst (Qiao et al., 2026) as we read it. Run first_7b first: the propensities
# are measured on its model.
defaults:
  - first_7b
  - override /loss: first_ips
  - override /augmentation: position_aware

name: debiasfirst_7b
loss:
  propensity: offline
  ips:
    reference: outputs/first_7b/model
    queries: 3000
    shuffles: 10
