# @package _global_
# python train.py experiment=study_losses data.train=graded/train.jsonl data.val=selqa/val.jsonl
# lightning-rerank compare outputs/study_losses/graded
# Which loss? A short run of each on the set scorer, at two learning rates: 18 jobs.
# docs/studies/losses.md makes the lists, and goes on with the leaders.
defaults:
  - override /scorer: set

output_dir: outputs/study_losses/graded
depth: 10
data:
  train: ???
  list_size: 10
  max_passage_tokens: 56 # holds nine SelQA sentences in ten whole
trainer:
  max_steps: 80
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 1
      optim.lr: 5e-4,1.5e-3
      loss: first,listnet,listmle,pointwise,pairwise,ordinal,lambda,approx_ndcg,distill
