# Sends the settings and the metrics to Weights & Biases, but no queries or passages.
name: wandb
options: # for wandb.init; add others with +logger.options.KEY=VALUE
  project: lightning-rerank
  entity: null
  mode: null # offline needs no account
