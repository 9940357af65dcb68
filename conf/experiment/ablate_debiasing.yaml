# @package _global_
# python train.py experiment=ablate_debiasing data.train=lists.jsonl
# lightning-rerank compare outputs/ablate_debiasing --baseline loss=first,augmentation=none
# FIRST with and without IPS, on each order of the input: 18 jobs.
name: ablate_debiasing
data:
  train: ???
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      loss: first,first_ips
      augmentation: none,shuffle,position_aware
      seed: 1,2,3
