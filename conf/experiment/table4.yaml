# @package _global_
# The paper's Table 4. `recipe=paper` makes the filter the model's, as it was there.
title: What each part of the training recipe adds
systems: [pixel, in_batch, unfiltered, filtered, filtered_vision]
system:
  in_batch: {units: tiles, tuned: true, train: {negatives: 0, lora: {vision: false}}}
  unfiltered: {units: tiles, tuned: true, train: {negatives: 2, lora: {vision: false}}, pairs: {false_negatives: none}}
  filtered: {units: tiles, tuned: true, train: {negatives: 2, lora: {vision: false}}}
  filtered_vision: {units: tiles, tuned: true, train: {negatives: 2, lora: {vision: true}}}
