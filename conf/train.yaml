# python train.py
# With no overrides: DebiasFirst on the embedded code-search data.
defaults:
  - run_settings # every key, with its default and its meaning: lightning_rerank/settings/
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

data:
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
