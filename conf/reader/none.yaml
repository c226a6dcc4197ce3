# Score retrieval alone.
backend: none
