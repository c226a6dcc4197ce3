# @package _global_
title: MMSearch
questions: {benchmark: mmsearch}
grader: judge
judge: {rubric: judge_strict}
reader:
  thinking: true
  max_tokens: 16384
  request: "End your reply with a line that starts with `Exact Answer:` and gives only the answer."
system:
  none: {reader: {thinking: false, max_tokens: 200}}
