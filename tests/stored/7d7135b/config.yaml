# The settings of a lightning-rerank training run.
# choices: {"experiment": null, "logger": "csv", "schedule": "auto", "trainer": "auto", "augmentation": "position_aware", "loss": "first_ips", "scorer": "first", "model": "smollm2_135m"}
name: stored
output_dir: run
overwrite: false
checkpoint: null
seed: 0
depth: 100
validate_every: 2
patience: null
checkpoint_every: 2
data:
  train: train.jsonl
  weights: null
  val: val.jsonl
  test: null
  qrels: null
  topics: null
  corpus: null
  overlap: drop
  limit: null
  val_limit: null
  list_size: 4
  lists_per_step: 4
  max_passage_tokens: null
  unjudged: zero
  val_share: 0.1
  columns:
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
model:
  revision: null
  quantization: null
  lora:
    r: 2
    alpha: 32
    dropout: 0.0
    target_modules:
    - q_proj
    - v_proj
  neftune_alpha: 0.0
  activation_checkpointing: false
  fast: true
  tokens_per_pass: null
  name: base
loss:
  lm_weight: 1.0
  propensity: offline
  ips:
    smoothing: 10.0
    decay: 0.99
    clip:
    - 0.2
    - 5.0
    reference: null
    queries: 300
    shuffles: 3
  plus: {}
  _target_: lightning_rerank.losses.FirstLoss
  weight: 10.0
optim:
  name: adamw
  lr: 0.01
  weight_decay: 0.0
  betas:
  - 0.9
  - 0.999
  warmup: 0.05
  max_grad_norm: 1.0
scorer:
  name: first
  letters: after
  learn_bracket: false
  template: null
  prompt:
    chat: true
    system: null
    instruction: Rank the passages by how well they answer the query.
    header: '{instruction}

      Query: {query}


      '
    footer: '

      Query: {query}

      List the letters, best first.

      '
augmentation:
  name: position_aware
  views: 1
trainer:
  accelerator: cpu
  strategy: auto
  devices: auto
  num_nodes: auto
  precision: 32-true
  max_epochs: 1
  max_steps: 4
  log_every_n_steps: 1
schedule:
  name: auto
  window: 20
  step: null
  settle: 10
  shuffles: 0
  aggregate: kemeny
  max_passages: 1
logger:
  name: csv
