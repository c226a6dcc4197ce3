# @package _global_
title: ChartQA
questions: {benchmark: chartqa}
grader: relaxed
tiles: {pictures: page}
reader: {max_tokens: 20}
