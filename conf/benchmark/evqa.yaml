# @package _global_
title: Encyclopedic VQA
questions: {benchmark: evqa}
grader: judge
judge: {rubric: judge_strict}
reader:
  max_tokens: 16384
  request: "End your reply with a line that starts with `Exact Answer:` and gives only the answer."
