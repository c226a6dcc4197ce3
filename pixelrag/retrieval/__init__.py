"""Embedding, indexing and searching."""
