# @package _global_
# python train.py experiment=study_debiasing data.train=selqa/train.jsonl data.val=selqa/val.jsonl
# lightning-rerank compare outputs/study_debiasing --by arm --baseline arm=both_online
# Does debiasing work? Seven arms (conf/arm) and three seeds, on lists in BM25's order.
defaults:
  - /arm: plain

output_dir: outputs/study_debiasing
depth: 10 # one prompt for each list, so no schedule blurs the comparison
data:
  train: ???
  limit: 1000
  list_size: 10
  max_passage_tokens: 56 # holds nine SelQA sentences in ten whole
trainer:
  max_epochs: 1
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 1,2,3
      arm: plain,shuffled,both_online,both_offline,position_aware,ips,set # plain is a reference
