# @package _global_
# As the paper describes it. Equation 1 scores a query against its own hard negatives and the other positives.
train:
  negatives: 2
  share_negatives: false
  lora: {vision: true}
pairs:
  false_negatives: model
  drop_incomplete: true
