# python train.py -m hydra/launcher=slurm hydra.launcher.partition=gpu seed=1,2,3
# Each job of the sweep becomes a SLURM job. It needs the `slurm` extra.
defaults:
  - submitit_slurm

nodes: 1
gpus_per_node: 1
tasks_per_node: ${.gpus_per_node} # one rank for each GPU
cpus_per_task: 8
mem_per_gpu: 64G # each rank loads the whole model on the host first; null to give mem_gb instead
timeout_min: 240
max_num_timeout: 10 # a job that runs out of time is queued again, and resumes
setup:
  - export SLURM_KILL_BAD_EXIT=1 # srun --kill-on-bad-exit: a dead rank's peers would wait for hours
