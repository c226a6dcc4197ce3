# @package _global_
# A made-up cluster. Copy this to DIR/site/NAME.yaml, fill it in, and add `--config-dir DIR site=NAME` to any command.
executor: slurm
slurm:
  account: my-lab
  qos: normal
  modules: [cuda/13.0]
  setup:
    - export HF_HUB_OFFLINE=1
  max_array: 1000 # at most MaxArraySize, in `scontrol show config`
  max_running: 64
  # Each kind's node. A job asks for as much of one as its stage can use, which `pixelrag plan` shows.
  cpu: {partition: cpu, cpus: 32, mem_gb: 128, minutes: 720, nodes: 4}
  gpu: {partition: gpu, gpus: 4, cpus: 32, mem_gb: 512, minutes: 720, nodes: 2} # embedding needs 5 cores a GPU
  train: {partition: gpu, gpus: 4, cpus: 32, mem_gb: 512, minutes: 240, nodes: 2}
  stages: # these are asked for as they stand
    questions: {cpus: 2, mem_gb: 16, minutes: 30}
    answer: {options: {constraint: h100}}
