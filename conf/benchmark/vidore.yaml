# @package _global_
# Name the set with questions.benchmark=vidore_NAME. They have no answers, so only retrieval is scored.
title: ViDoRe, ${questions.benchmark}
questions: {benchmark: vidore_docvqa}
systems: [pixel]
tiles: {pictures: page}
reader: {backend: none}
