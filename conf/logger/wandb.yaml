# Sends the settings and the metrics to Weights & Biases, but no queries or passages.
name: wandb
upload_model: false # true logs the best model as an artifact
upload_text: false # true logs evaluation's report, which holds queries and passages
options: # for wandb.init; add others with +logger.options.KEY=VALUE
  project: lightning-rerank
  entity: null
  group: null # null is the sweep's name, in a sweep
  mode: null # offline needs no account
