# @package _global_
# The paper's Table 4. `recipe=paper` makes the filter the model's, as it was there.
title: What each part of the training recipe adds
systems: [pixel, in_batch, unfiltered, filtered, filtered_vision]
