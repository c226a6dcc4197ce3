# @package _global_
title: SimpleQA
questions: {benchmark: simpleqa, limit: 1000}
grader: judge
judge: {rubric: judge_simpleqa}
index: {nprobe: 2000}
reader: {request: ""}
