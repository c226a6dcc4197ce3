# @package _global_
title: MMLongBench-Doc
questions: {benchmark: mmlongbench}
