# python train.py
# With no overrides: DebiasFirst on the embedded code-search data.
defaults:
  - _self_
  - model: smollm2_135m
  - scorer: first
  - loss: first_ips
  - augmentation: position_aware
  - trainer: auto
  - schedule: auto
  - logger: csv
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

name: ${now:%Y-%m-%d_%H-%M-%S}
output_dir: null # null is outputs/<name>
overwrite: false # true replaces a run that is already there; false resumes an unfinished one
checkpoint: null # a run's model folder, to train on from or to evaluate; null is the base model
seed: 0
depth: 100 # candidates reranked for each query, in validation and evaluation
validate_every: null # steps; null is each epoch, but ten times a run at most
patience: null # stop after this many validations with no better score
checkpoint_every: 10m # steps, or a duration: 30s, 10m, 2h

data:
  train: null # a file in any format, or [several]; null is the embedded data
  weights: null # each training file's share of an epoch, such as [3,1]; null is by their sizes
  val: null # null holds out val_share of the training queries, 500 at most
  test: null # if set, training ends by evaluating its best model on this file
  qrels: null # labels for any of the three; they replace the lists' own
  topics: null # the queries of a TREC run
  corpus: null # the passages of a TREC run, or a BEIR folder, which brings topics and qrels too
  overlap: drop # validation and test queries that training has too: drop, refuse or allow
  limit: null # only the first N queries of each file
  val_limit: null # only the first N validation queries, as each is ranked twice
  list_size: 20 # a longer list gives a fresh sub-list each epoch
  lists_per_step: 4 # over all devices
  max_passage_tokens: null # null is the checkpoint's, or chosen from the data and the model's context
  unjudged: zero # zero trains a candidate with no label as grade 0; drop leaves it out
  val_share: 0.1
  columns: # a file's own names, or numbers, for these roles; null finds the usual ones
    query: null
    passage: null
    label: null
    qid: null
    docid: null
    title: null
    score: null
    teacher_score: null
    positive: null
    negative: null
    instruction: null
    segment: null
    rating: null # labels whose lowest, such as one star, is no answer
    gain: null # labels to take as they stand
    rank: null
    positive_id: null
    negative_id: null
    positive_title: null
    negative_title: null
    positive_score: null
    negative_score: null
    ignore: null # columns that get no role, as in a+b

model:
  revision: null # null is the hub's main; the commit is recorded with the trained model
  quantization: null # nf4 or int8 shrinks the frozen weights (QLoRA)
  lora: # model.lora=null fine-tunes all the weights; lower optim.lr to about 1e-5
    r: 16
    alpha: 32
    dropout: 0.0
    target_modules: all-linear
  neftune_alpha: 0.0 # noise on the embeddings in training; the FIRST paper uses 5
  activation_checkpointing: false # true takes the least memory, and is slower
  fast: true # false runs padded batches through the model's own attention
  tokens_per_pass: null # trades memory for speed; null is 1024 on a CPU, and what fits on CUDA

loss:
  lm_weight: 0.0 # the cross-entropy of the written answer
  propensity: null # IPS for any pairwise loss: online, offline, or a saved propensity.json
  ips:
    smoothing: 10.0 # counts that hold the propensities near 1 while evidence is thin
    decay: 0.99 # online: what each step keeps of the earlier counts
    clip: [0.2, 5.0] # the lowest and the highest pair weight
    reference: null # offline: a run's model folder; null is the untrained model
    queries: 300 # offline: the paper takes 3000
    shuffles: 10 # offline: for each query
  plus: {} # more terms: +loss@loss.plus.extra=pairwise loss.plus.extra.weight=0.5

optim:
  name: adamw # or bitsandbytes' adamw_8bit, paged_adamw or paged_adamw_8bit
  lr: 5.0e-4
  weight_decay: 0.0
  betas: [0.9, 0.999]
  warmup: 0.05 # share of the steps; cosine decay to zero follows
  max_grad_norm: 1.0

hydra:
  # The commands choose their own folder, and write config.yaml into it.
  run: { dir: . }
  sweep: { dir: outputs, subdir: . }
  output_subdir: null
  help:
    header: Train a listwise reranker.
    footer: |
      Common overrides:

      data.train=FILE data.val=FILE data.qrels=FILE data.list_size=20 data.lists_per_step=4
      model.name=HUB_NAME_OR_FOLDER model.lora.r=16 optim.lr=5e-4 trainer.max_steps=100
      output_dir=FOLDER seed=0
    template: |
      ${hydra.help.header}

      Choose from these groups with GROUP=OPTION:

      $APP_CONFIG_GROUPS
      ${hydra.help.footer}
      Add `--cfg job` to print every key with its value.
