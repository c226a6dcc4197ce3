# @package _global_
# As the authors' released code trains. Give their data with train.rows and train.text_rows.
defaults:
  - paper
  - _self_

train:
  share_negatives: true
  mask_duplicates: false
  learn_temperature: true
  text_steps: 50
