# @package _global_
# A generated, fictional encyclopedia, sized for two CPU cores.
defaults:
  - override /models: small

title: "Demo on a fictional encyclopedia: it shows the pipeline, and is too small to settle anything"

demo:
  folder: ${store}/.cache/demo-${demo.seed}-${demo.train_pages}-${demo.test_pages}
corpus:
  path: ${demo.folder}/test
questions:
  path: ${demo.folder}/test.jsonl
train:
  corpus:
    path: ${demo.folder}/train
  questions:
    path: ${demo.folder}/train.jsonl
  steps: 12
  batch_size: 8

k: 1
reader:
  sample: 12
