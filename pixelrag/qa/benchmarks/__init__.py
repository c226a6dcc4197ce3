"""Public benchmarks, converted once into question files."""
