# @package _global_
# Fine-tuning on the demo's encyclopedia, with enough pages that the untuned encoder confuses some.
defaults:
  - demo
  - override /reader: none

demo:
  test_pages: 96
tiles: {band: section}
systems: [pixel, pixel_tuned]
