accelerator: auto # auto, cpu, cuda or mps
devices: 1 # training runs on one device
precision: auto # auto follows the hardware; 32-true, bf16-mixed or 16-mixed
max_epochs: 1
max_steps: null # if set, this is the run's length, however many epochs that takes
log_every_n_steps: 1
