accelerator: auto # auto, cpu, cuda or mps
strategy: auto # ddp if there are several devices
devices: auto # on each node; auto is the launcher's count, or every visible GPU
num_nodes: auto # the launcher's count, or 1
precision: auto # auto follows the hardware; 32-true, bf16-mixed or 16-mixed
max_epochs: 1
max_steps: null # if set, this is the run's length, however many epochs that takes
log_every_n_steps: 1
