# @package _global_
# The paper's models. One encoder embeds both tiles and text.
models:
  encoder:
    name: Qwen/Qwen3-VL-Embedding-2B
    revision: 9f2f7e710d6d81056aa5c0a4f04764fec6bb7bda
    family: qwen3_vl
    dtype: bfloat16
    query_instruction: Retrieve images or text relevant to the user's query.
    document_instruction: Represent the user's input.
    implementation: auto
    fp8: false
  text_encoder:
    name: ${models.encoder.name}
    revision: ${models.encoder.revision}
    family: ${models.encoder.family}
    dtype: ${models.encoder.dtype}
    query_instruction: Retrieve text relevant to the user's query.
    document_instruction: ${models.encoder.document_instruction}
    implementation: ${models.encoder.implementation}
    fp8: ${models.encoder.fp8}
  reranker: &reranker
    name: Qwen/Qwen3-VL-Reranker-2B
    family: qwen3_vl
    dtype: bfloat16
    depth: 20
  text_reranker: *reranker

reader:
  model: Qwen/Qwen3.5-4B
  dtype: bfloat16
  thinking: false
