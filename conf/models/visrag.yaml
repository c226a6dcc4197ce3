# @package _global_
# VisRAG's retriever for tiles. Its class comes with its checkpoint, so this runs that repository's code.
defaults:
  - paper
  - _self_

models:
  encoder:
    name: openbmb/VisRAG-Ret
    family: visrag
    trust_remote_code: true
    query_instruction: "Represent this query for retrieving relevant documents: "
  text_encoder:
    name: Qwen/Qwen3-VL-Embedding-2B
    family: qwen3_vl
