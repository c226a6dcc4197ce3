# @package _global_
# A cluster without GPUs. example.yaml shows what a profile can hold.
executor: slurm
slurm:
  gpu: {gpus: 0}
  train: {gpus: 0}
