# python train.py trainer=fsdp model=mistral_7b model.lora=null optim.lr=1e-5
# FSDP2: each device holds a slice of the weights, the gradients and the optimiser.
defaults:
  - auto

strategy: fsdp
