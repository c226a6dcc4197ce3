# @package _global_
# Copy this file, fill it in, and add `--config-dir slurm site=NAME` to any command.
executor: slurm
slurm:
  account: my-lab
  qos: normal
  modules: [cuda/13.0]
  setup:
    - export HF_HUB_OFFLINE=1
  max_array: 1000 # at most MaxArraySize, in `scontrol show config`
  max_running: 64
  cpu: {partition: cpu, cpus: 32, mem_gb: 64, minutes: 720, nodes: 4}
  gpu: {partition: gpu, gpus: 4, cpus: 32, mem_gb: 256, minutes: 720, nodes: 2}
  train: {partition: gpu, gpus: 4, cpus: 32, mem_gb: 256, minutes: 240, nodes: 2}
  stages:
    questions: {cpus: 2, mem_gb: 16, minutes: 30}
    retrieve: {gpus: 1, mem_gb: 400}
    answer: {gpus: 1, options: {constraint: h100}}
