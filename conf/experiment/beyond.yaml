# @package _global_
# Each of our additions beside the plain system, with paired intervals. Add a corpus and questions, or a benchmark.
title: Beyond the paper
systems: [pixel, pixel_band, pixel_layout, pixel_budget, text, text_titled]
