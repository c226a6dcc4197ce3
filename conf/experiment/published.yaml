# @package _global_
# The paper, from the authors' tiles, indexes, adapter and training rows. Add corpus.path=ZIM for the text systems.
defaults:
  - paper
  - _self_

systems: [none, pixel, pixel_tuned]
corpus: {path: null}
published:
  tiles: ${reproduce.downloads}/pixelrag-tiles
  index: ${reproduce.downloads}/search_index_normed_v2
train:
  corpus: {path: null}
  rows: ${reproduce.downloads}/screenshot-training/train_hn_with_answer.jsonl
system:
  pixel_tuned:
    adapter: Chrisyichuan/wiki-screenshot-embedding-lora/lora_vit/ckpt200
    published:
      index: ${reproduce.downloads}/search_index_lora_vit_ckpt200_v2
