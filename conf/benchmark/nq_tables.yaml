# @package _global_
title: NQ-Tables
questions: {benchmark: nq_tables}  # the paper says 1,000, and its runs asked for all
grader: judge
judge: {rubric: judge_strict}
