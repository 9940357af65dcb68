# python evaluate.py checkpoint=RUN/model data.test=lists.jsonl
# It shares training's keys, so that an experiment file serves both commands.
defaults:
  - train
  - _self_

run: null # score this TREC run instead, with no model
order: original # original, shuffled or reversed: how the model sees the candidates
tests: [] # several test sets in place of data.test: files, or {test: FILE, qrels: FILE}
methods: [] # rivals to rank with too: schedules, or keys as in {name: tournament, group: 5}
baseline: null # a TREC run to test against, besides the first stage

metrics: [nDCG@10] # under ir_measures' names; the verdict is on the first
relevant_from: 1 # the lowest label that binary measures count; TREC Deep Learning uses 2
weighted_recall: # the sum of share × Recall@depth, such as [5, 50] and [0.2, 0.8]
  depths: []
  shares: []
report: true # false skips report.html and the plots

audit: false # true measures position bias
audit_budget: 2000 # the most prompts that it may score for each test set; null takes every query
audit_size: null # candidates in its lists; null is as many as the model was trained on, 20 at most
audit_shuffles: 5 # for each query

hydra:
  help:
    header: Rerank a test set, or score an existing run.
    footer: |
      Common overrides:

      checkpoint=RUN/model data.test=FILE data.qrels=FILE depth=100 order=shuffled
      run=FILE.trec baseline=OTHER.trec 'metrics=[nDCG@10,RR@10]' output_dir=FOLDER
      audit=true audit_budget=2000 'methods=[tournament,{shuffles:5}]' 'data.test=[A,B]'
