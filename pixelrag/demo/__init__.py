"""A small fictional encyclopedia with questions, generated from a seed."""
