# No index: every query meets every vector. It rules out index error at any size.
method: exhaustive
