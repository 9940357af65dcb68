# python train.py trainer=ddp trainer.devices=4
# Each device holds the whole model, and takes a share of each step's lists.
defaults:
  - auto

strategy: ddp
