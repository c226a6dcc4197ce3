# @package _global_
title: VisRAG's arxivqa
questions: {benchmark: visrag_arxivqa}
grader: choice
systems: [pixel]
tiles: {pictures: page}
reader: {max_tokens: 20, request: Reply with the letter alone.}
