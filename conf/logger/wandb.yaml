# Sends the settings and the metrics to Weights & Biases, but no queries or passages.
defaults: [csv, _self_]

name: wandb
options: # for wandb.init; add others with +logger.options.KEY=VALUE
  project: lightning-rerank
  entity: null
  group: null # null is the sweep's name, in a sweep
  mode: null # offline needs no account
