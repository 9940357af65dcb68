# python evaluate.py checkpoint=outputs/quickstart/model
# It shares training's keys, so that an experiment file serves both commands.
defaults:
  - train
  - _self_

run: null # score this TREC run instead, with no model
order: original # original, shuffled or reversed: how the model sees the candidates
metrics: [nDCG@10] # under ir_measures' names

hydra:
  help:
    header: Rerank a test set, or score an existing run.
    footer: |
      Common overrides:

      checkpoint=RUN/model data.test=FILE data.qrels=FILE depth=100 order=shuffled
      run=FILE.trec 'metrics=[nDCG@10,RR@10]' output_dir=FOLDER
