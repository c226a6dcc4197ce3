# Each setting's default is declared beside its type, in pixelrag/**/specs.py. `pixelrag config` prints them all.
defaults:
  - spec_defaults
  - _self_
  - models: paper
  - reader: local
  - index: exact
  - recipe: null
  - judge: null
  - benchmark: null
  - crawl: null
  - experiment: null

# A system may also change a section, such as `tiles` or `reader`, for itself alone. docs/configuration.md lists them.
system:
  none: {units: null}
  text: {units: chunks, retriever: dense}
  bm25: {units: chunks, retriever: bm25}
  pixel: {units: tiles, retriever: dense, compression: 1, tuned_reader: false}
  pixel_tuned: {units: tiles, retriever: dense, compression: 1, tuned_reader: false, tuned: true, adapter: null}
  oracle: {units: tiles, retriever: oracle, compression: 1}
  pixel_agent: {units: tiles, agentic: true, compression: 1, tuned: false, adapter: null}
  text_agent: {units: chunks, agentic: true}
