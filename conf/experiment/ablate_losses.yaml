# @package _global_
# python train.py experiment=ablate_losses data.train=lists.jsonl
# lightning-rerank compare outputs/ablate_losses
# Each loss on the set scorer, where input order cannot blur the comparison: 21 jobs.
# With teacher scores in the data, try loss=distill too.
defaults:
  - override /scorer: set

name: ablate_losses
data:
  train: ???
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      loss: first,listnet,listmle,pointwise,pairwise,lambda,approx_ndcg
      seed: 1,2,3
