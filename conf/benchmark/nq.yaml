# @package _global_
title: Natural Questions
questions: {benchmark: nq, limit: 1000}
grader: judge
judge: {rubric: judge_strict}
