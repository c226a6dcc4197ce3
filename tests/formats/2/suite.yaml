benchmarks:
  - {name: doors, corpus: pages, questions: questions.jsonl}
