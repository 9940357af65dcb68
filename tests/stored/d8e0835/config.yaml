# The settings of a lightning-rerank training run.
name: stored
output_dir: run
overwrite: false
seed: 0
depth: 100
validate_every: 2
checkpoint_every: 2
data:
  train: train.jsonl
  val: val.jsonl
  test: null
  qrels: null
  limit: null
  val_limit: null
  list_size: 4
  lists_per_step: 4
  max_passage_tokens: null
  unjudged: zero
  val_share: 0.1
model:
  revision: null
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
  devices: 1
  precision: 32-true
  max_epochs: 1
  max_steps: 4
  log_every_n_steps: 1
schedule:
  name: auto
  window: 20
  step: null
  settle: 10
logger:
  name: csv
