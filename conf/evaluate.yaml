# python evaluate.py checkpoint=RUN/model data.test=lists.jsonl
# It shares training's keys, so that an experiment file serves both commands.
defaults:
  - train
  - evaluation_settings # lightning_rerank/settings/evaluation.py
  - _self_

hydra:
  help:
    header: Rerank a test set, or score an existing run.
    footer: |
      Common overrides:

      checkpoint=RUN/model data.test=FILE data.qrels=FILE depth=100 order=shuffled
      run=FILE.trec baseline=OTHER.trec 'metrics=[nDCG@10,RR@10]' output_dir=FOLDER
      audit=true audit_budget=2000 'methods=[tournament,{shuffles:5}]' 'data.test=[A,B]'
