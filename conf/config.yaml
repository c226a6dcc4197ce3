# Each setting's default is declared beside its type, in pixelrag/**/specs.py. `pixelrag config` prints them all.
defaults:
  - spec_defaults
  - _self_
  - models: paper
  - reader: local
  - index: exact
  - recipe: null
  - crawl: null
  - experiment: null

# A system may also change `tiles`, `chunks`, `index`, `published`, `train`, `pairs` or `encoder` for itself alone.
system:
  none: {units: null}
  text: {units: chunks, retriever: dense}
  bm25: {units: chunks, retriever: bm25}
  pixel: {units: tiles, retriever: dense, compression: 1, tuned_reader: false}
  pixel_tuned: {units: tiles, retriever: dense, compression: 1, tuned_reader: false, tuned: true, adapter: null}
