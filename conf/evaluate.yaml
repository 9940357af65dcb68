# python evaluate.py checkpoint=outputs/quickstart/model
# It shares training's keys, so that an experiment file serves both commands.
defaults:
  - train
  - _self_

run: null # score this TREC run instead, with no model
order: original # original, shuffled or reversed: how the model sees the candidates
baseline: null # a TREC run to test against, besides the first stage

metrics: [nDCG@10] # under ir_measures' names; the verdict is on the first
relevant_from: 1 # the lowest label that binary measures count; TREC Deep Learning uses 2
weighted_recall: # the sum of share × Recall@depth, such as [5, 50] and [0.2, 0.8]
  depths: []
  shares: []

hydra:
  help:
    header: Rerank a test set, or score an existing run.
    footer: |
      Common overrides:

      checkpoint=RUN/model data.test=FILE data.qrels=FILE depth=100 order=shuffled
      run=FILE.trec baseline=OTHER.trec 'metrics=[nDCG@10,RR@10]' output_dir=FOLDER
