# @package _global_
# What helped on training questions, for every pixel system. docs/measurements.md has the evidence.
tiles: {band: section}
